"""A quick slice of the random ONNX graphs, between guard pages."""

import subprocess
import sys
from pathlib import Path

from random_onnx.trial import Trial


def test_random_graphs_agree_with_onnx_runtime():
    command = [sys.executable, "-m", "random_onnx", "--count", "150"]
    result = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_failure_shrinks_to_its_own_step():
    trial = Trial.of(0)
    culprit = trial.steps[len(trial.steps) // 2]
    small = trial.shrunk(lambda candidate: any(step is culprit for step in candidate.steps))
    assert (len(small.steps), len(small.outputs), len(small.runs)) == (1, 1, 1)
