"""A long compile shows its progress on a terminal, and nowhere else."""

import os
import pty
import re
import subprocess
import sys
import time
from contextlib import suppress

import pytest

from small_models import PLIANT, lookup

LINE = rb"\rpliant: compiling, \d+ s: [^\r\n]+\x1b\[K"
ERASE = rb"\r\x1b\[K"
SCRIPT = "import pliant; pliant.compile('m.onnx', host_target='emitc', c_compiler='sh gated_cc')"
COMMANDS = {
    "command": [PLIANT, "compile", "m.onnx", "-o", "m.pliant", "--host-target=emitc", "--c-compiler=sh gated_cc"],
    "python": [sys.executable, "-c", SCRIPT],
}


def start(command, folder, stderr):
    """Returns once the compile has reached its C compiler, which then waits for the returned pipe to be closed."""
    folder.mkdir()
    (folder / "m.onnx").write_bytes(lookup().SerializeToString())
    (folder / "gated_cc").write_text('cat gate && exec cc "$@"')
    os.mkfifo(folder / "gate")
    child = subprocess.Popen(command, cwd=folder, stderr=stderr)
    while child.poll() is None:
        with suppress(OSError):  # Until the pipe has a reader.
            return child, open(os.open(folder / "gate", os.O_WRONLY | os.O_NONBLOCK), "w")
        time.sleep(0.01)
    pytest.fail(f"the compile ended early, with status {child.returncode}")


@pytest.mark.parametrize("caller", COMMANDS)
def test_only_a_terminal_gets_a_line_which_is_erased_in_the_end(caller, tmp_path):
    screen, terminal = pty.openpty()
    # This one starts first, and so lasts longer than the other needs to show something.
    logged, logged_gate = start(COMMANDS[caller], tmp_path / "logged", subprocess.PIPE)
    watched, watched_gate = start(COMMANDS[caller], tmp_path / "watched", terminal)
    os.close(terminal)
    with logged_gate, watched_gate:
        shown = os.read(screen, 4096)
    with suppress(OSError):  # That is how a terminal says that nobody has it open.
        while more := os.read(screen, 4096):
            shown += more
    os.close(screen)
    assert (watched.wait(), logged.communicate()[1], logged.returncode) == (0, b"", 0)
    assert re.fullmatch(b"(%s)+%s" % (LINE, ERASE), shown)
    assert int(re.search(rb"\d+", shown)[0]) >= 2
