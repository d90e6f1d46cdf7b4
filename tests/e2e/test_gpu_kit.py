"""How the GPU kit runs a stage, whatever its tests do. `make test-gpu-kit` tries the packed kit."""

import io
import shlex
import time
from pathlib import Path

import pytest

from gpu_kit.main import command_to_repeat, parse_arguments, stage_report
from gpu_kit.stages import ROOT, STAGES, Stage
from gpu_kit.supervisor import OUT_OF_TIME, run_stage

MISHAPS = """
import os, time, pytest
def test_crashes(): os.abort()
def test_hangs(): time.sleep(1000)
def test_is_wrong(): assert 2 + 2 == 5
def test_is_skipped(): pytest.skip("no such library")
def test_is_right(measured): measured(answer=4)
"""


@pytest.fixture
def run(tmp_path):
    def run_file(text, seconds=600, only=None, **settings):
        (file := tmp_path / "test_planted.py").write_text(text)
        stage = Stage("", ["-c", "/dev/null", f"--rootdir={tmp_path}", str(file)], **settings)
        only = only and f"{file.name}::{only}"
        return run_stage(stage, "opencl", time.monotonic() + seconds, io.StringIO(), only)

    return run_file


def names(tests):
    return {test.partition("::")[2] for test in tests}


def test_a_stage_goes_on_past_a_crash_a_hang_and_a_wrong_answer(run):
    outcome = run(MISHAPS, patience=2)
    errors = {test.partition("::")[2]: error for test, error in outcome.failed.items()}
    assert errors.keys() == {"test_crashes", "test_hangs", "test_is_wrong"}
    assert "Aborted" in errors["test_crashes"]
    assert "Timeout" in errors["test_hangs"]
    assert "2 + 2" in errors["test_is_wrong"]
    assert names(outcome.passed) == {"test_is_right"}
    assert list(outcome.skipped.values()) == ["no such library"]
    assert outcome.measurements == [{"answer": 4}]
    assert stage_report(outcome, str)["status"] == "failed"


def test_a_tool_that_complains_on_leaving_fails_the_test_that_it_watched(run):
    outcome = run(MISHAPS, only="test_is_right", wrapper=["sh", "-c", '"$@"; echo bad read; exit 9', "-"])
    assert (names(outcome.failed), outcome.passed) == ({"test_is_right"}, set())
    assert "bad read" in "".join(outcome.failed.values())


def test_tests_that_cannot_be_collected_fail_the_stage(run):
    assert "no_such_module" in run("import no_such_module").failed["test_planted.py"]


def test_a_stage_that_runs_out_of_time_has_not_passed(run):
    report = stage_report(run(MISHAPS, only="test_hangs", seconds=0.5), str)
    assert (report["status"], report["reason"]) == ("unfinished", OUT_OF_TIME)


def test_the_command_of_a_failure_names_its_test():
    test = "a.py::test_b[$(c) 'd']"
    _, program, *words = shlex.split(command_to_repeat(Path("/my kit/run"), Path("/out"), "opencl", "nodes", test))
    arguments = parse_arguments(Path(program), words)
    assert (program, arguments.stages, arguments.target, arguments.only) == ("/my kit/run", ["nodes"], "opencl", test)


@pytest.mark.parametrize("name", STAGES)
def test_the_files_of_each_stage_exist(name):
    files = [word.partition("::")[0] for word in STAGES[name].tests if ".py" in word]
    assert files
    assert all((ROOT / file).exists() for file in files)
