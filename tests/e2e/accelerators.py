"""The accelerators that the tests run on."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

MOCK_CUDA = Path(__file__).parents[2] / "build/mock_cuda"
IS_MOCKED = MOCK_CUDA.name in os.environ.get("LD_LIBRARY_PATH", "")
# A script that loads an artifact, and prints why it cannot.
LOAD = """if True:
    import sys, pliant
    try:
        pliant.load(sys.argv[1])
    except pliant.ArtifactError as error:
        print(error)
"""


def find_targets():
    """PLIANT_TEST_TARGET, or else OpenCL, which the set-up installs, and the first NVIDIA GPU if there is one."""
    if named := os.environ.get("PLIANT_TEST_TARGET"):
        return [named]
    if not shutil.which("nvidia-smi"):
        return ["opencl"]
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader", "--id=0"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return ["opencl", *["cuda:sm_" + answer.stdout.strip().replace(".", "")] * (answer.returncode == 0)]


TARGETS = find_targets()
CUDA_TARGETS = [target for target in TARGETS if target.startswith("cuda")]


def device_of(target):
    return target.partition(":")[0]


def run_python(*arguments, **environment):
    """In a process of its own, since a device is opened once for a process. Returns its output."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=Path(__file__).parent,
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
