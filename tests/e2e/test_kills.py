"""However a compile is ended, every process stops and no file is left."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import pliant
from small_models import PLIANT, negate

# It holds the compile still at a known point, with a temporary file and a process of its own.
STUCK = {"host_target": "emitc", "c_compiler": "sh -c 'mktemp; sleep 600 & echo $! > ../stuck; wait'"}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in STUCK.items()]


def python(code):
    # A shell that runs the tests in the background has them ignore SIGINT.
    start = "import os, pliant, signal, time; signal.signal(signal.SIGINT, signal.default_int_handler)"
    return [sys.executable, "-c", f"{start}\n{code}"]


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never happened")


def is_running(process):
    try:
        return "zombie" not in Path(f"/proc/{process}/status").read_text()
    except OSError:
        return False


def assert_ends_cleanly(command, stop, tmp_path, kill=os.kill):
    """The command writes the number of its innermost process to ../stuck."""
    (folder := tmp_path / "work").mkdir()
    onnx.save(negate(), folder / "m.onnx")
    stuck = tmp_path / "stuck"
    environment = {**os.environ, "TMPDIR": str(folder)}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, process_group=0) as parent:
        wait_until(lambda: stuck.exists() and stuck.read_text())
        kill(parent.pid, stop)
        assert parent.wait(60) == -stop
    wait_until(lambda: not is_running(int(stuck.read_text())))
    wait_until(lambda: {path.name for path in folder.iterdir()} <= {"m.onnx", "t.json"})


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_python_is_killed(stop, tmp_path):
    assert_ends_cleanly(python(f"pliant.compile(open('m.onnx', 'rb').read(), **{STUCK})"), stop, tmp_path)


def test_python_is_killed_and_a_fork_of_it_lives_on(tmp_path):
    code = f"""
import threading
threading.Thread(target=pliant.compile, args=["m.onnx"], kwargs={STUCK}).start()
while not os.path.exists("../stuck"):
    time.sleep(0.01)
if os.fork():
    os.kill(os.getpid(), signal.SIGKILL)
os.read(0, 1)
"""
    (folder := tmp_path / "work").mkdir()
    onnx.save(negate(), folder / "m.onnx")
    environment = {**os.environ, "TMPDIR": str(folder)}
    with subprocess.Popen(python(code), cwd=folder, env=environment, stdin=subprocess.PIPE) as parent:
        assert parent.wait(60) == -signal.SIGKILL
        wait_until(lambda: os.listdir(folder) == ["m.onnx"])


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("words", [["compile", "-o", "out", "--cache-dir", "."], ["inspect", "--cache-dir", "off"]])
def test_the_commands_process_group_is_killed(words, stop, tmp_path):
    assert_ends_cleanly([PLIANT, *words, "m.onnx", *FLAGS], stop, tmp_path, os.killpg)


def test_python_is_killed_while_it_tunes(tmp_path):
    code = """
def search(site):
    children = open(f"/proc/self/task/{os.getpid()}/children").read().split()
    open("../stuck", "w").write(children[-1])
    time.sleep(600)
pliant.tune("m.onnx", {"n": 100_000}, 600, "t.json", search=search)
"""
    assert_ends_cleanly(python(code), signal.SIGKILL, tmp_path)


def test_a_compile_outlives_the_other_threads():
    compiled = []
    (inner := threading.Thread(target=lambda: compiled.append(pliant.compile(negate())))).daemon = True
    (outer := threading.Thread(target=inner.start)).start()
    outer.join()
    inner.join()
    assert compiled[0].run({"x": np.ones(1, np.float32)})["y"] == -1
