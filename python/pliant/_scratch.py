"""A temporary folder that goes away even if this process is killed."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir

# It waits for a line, or for this process to die. A compiler that is dying too may get in the way at first.
_JANITOR = """
trap "" INT TERM HUP
read -r _
[ ! -e "$0" ] || rm -rf -- "$0" 2>/dev/null || { sleep 1; rm -rf -- "$0"; }
"""

_janitors: set["subprocess.Popen[bytes]"] = set()


def _leave_janitors_to_the_parent() -> None:
    """A fork that kept their pipes open would hide its parent's death."""
    for janitor in _janitors:
        assert janitor.stdin
        janitor.stdin.close()
    _janitors.clear()


os.register_at_fork(after_in_child=_leave_janitors_to_the_parent)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """The janitor starts before the folder exists and ends after it has gone, so no moment is uncovered."""
    folder = Path(gettempdir(), f"pliant-{os.urandom(12).hex()}")
    with ExitStack() as afterwards:
        with suppress(OSError):  # A system with no shell does without.
            janitor = subprocess.Popen(
                ["/bin/sh", "-c", _JANITOR, folder],
                bufsize=0,
                stdin=subprocess.PIPE,
                env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
                start_new_session=True,
            )
            _janitors.add(janitor)
            afterwards.callback(janitor.communicate, b"\n")
            afterwards.callback(_janitors.discard, janitor)
        folder.mkdir(0o700)
        afterwards.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder
