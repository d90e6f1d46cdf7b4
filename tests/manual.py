"""Runs the examples on a page of the manual, in order and in one process."""

import os
import re
import subprocess
import sys

from bench.workloads import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "bench/README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- (file|not run): (.+) -->\n)?```(\w*)\n((?:.*\n)*?)```$", re.MULTILINE)


def statements(page):
    """Python for each block that is to be run or written."""
    for note, name, language, text in BLOCK.findall(page.read_text()):
        code = re.sub(r"(budget[= ])60", r"\g<1>2", text)
        if note == "file":
            yield f"__import__('pathlib').Path({name!r}).write_text({code!r})"
        elif not note and language == "sh":
            yield f"__import__('subprocess').run(['bash', '-euc', {code!r}], check=True)"
        elif not note and language == "python":
            yield code


def run_examples(page, folder):
    (script := folder / "page.py").write_text("\n".join(statements(page)))
    environment = os.environ | {
        "PATH": f"{ROOT / '.venv/bin'}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "build/python"),
        "RAY_USAGE_STATS_ENABLED": "0",
    }
    result = subprocess.run(
        [sys.executable, script], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
