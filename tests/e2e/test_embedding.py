"""The installed runtime, as a C or C++ program meets it."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

import pliant
from bench.deployed import call
from small_models import PLIANT, negate

BUILD = PLIANT.resolve().parents[1]
EXAMPLES = Path(__file__).parents[2] / "examples" / "embed"


@pytest.fixture(scope="module")
def prefix():
    """Moved after the install, and readable by anyone."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        call("cmake", "--install", BUILD, "--prefix", folder / "first")
        (folder / "first").rename(folder / "moved")
        pliant.compile(negate()).save(folder / "moved/negate.pliant")
        yield folder / "moved"


def test_find_package(prefix, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "source")
    call("cmake", "-S", tmp_path / "source", "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", tmp_path)
    assert call(tmp_path / "run_floats", prefix / "negate.pliant", "1", "-2.5").split() == ["-1", "2.5"]
    target, *answers = call(tmp_path / "serve_requests", prefix / "negate.pliant").splitlines()
    assert target == pliant.load(prefix / "negate.pliant").target
    assert [answer.split() for answer in answers] == [["-1"], ["-1", "-2"], ["-1", "-2", "-3"]]


def build_with_pkg_config(prefix, compiler, source):
    (description,) = prefix.rglob("pliant.pc")
    flags = call(
        "pkg-config", "--cflags", "--libs", "pliant", env=os.environ | {"PKG_CONFIG_PATH": str(description.parent)}
    )
    program = prefix / Path(source).stem
    call(
        compiler,
        "-Wall",
        "-Wextra",
        "-Werror",
        EXAMPLES / source,
        *flags.split(),
        f"-Wl,-rpath,{description.parents[1]}",
        "-o",
        program,
    )
    return program


def test_pkg_config_for_cpp(prefix):
    assert "-1 -2 -3" in call(
        build_with_pkg_config(prefix, "clang++-22", "serve_requests.cpp"), prefix / "negate.pliant"
    )


@pytest.mark.parametrize("host_target", ["executor", "llvm", "emitc"])
def test_an_artifact_runs_without_root_a_home_or_a_temporary_folder(host_target, prefix):
    program = build_with_pkg_config(prefix, "gcc", "run_floats.c")
    pliant.compile(negate(), host_target=host_target).save(prefix / "bare.pliant")
    nobody = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    printed = call(program, prefix / "bare.pliant", "3", env={"TMPDIR": "/nonexistent"}, cwd="/", **nobody)
    assert printed == "-3\n"
