"""FileCheck tests of single passes. `--param build=DIR` picks another build folder."""

import os
from pathlib import Path

import lit.formats

build = Path(lit_config.params.get("build", Path(__file__).resolve().parents[2] / "build")).resolve()

config.name = "Pliant"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(build / "lit")
config.environment["PATH"] = os.pathsep.join([str(build / "bin"), "/usr/lib/llvm-22/bin", os.environ["PATH"]])
