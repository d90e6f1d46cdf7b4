"""Folders from --export, built with real C compilers and run."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import pliant
from bench.deployed import STRICT, CommandError, build_export, call, run_export
from host_programs import PROGRAMS, assert_same_bits, program
from onnx_text import model, weights
from small_models import cli, layers, lookup, lookup_feed, negate

SANITIZED = ["clang-22", "-fsanitize=address,undefined", "-fno-sanitize=function", "-fno-sanitize-recover=all"]


@pytest.mark.parametrize(("host_target", "compiler"), [("emitc", ["gcc"]), ("emitc", SANITIZED), ("llvm", ["gcc"])])
@pytest.mark.parametrize("name", PROGRAMS)
def test_same_bits_as_the_artifact(name, host_target, compiler, tmp_path):
    proto, feeds = program(name)
    folder = tmp_path / name
    compiled = pliant.compile(proto, host_target=host_target, export=folder)
    assert len(list(folder.glob("*_host.o" if host_target == "llvm" else "*_host.c"))) == 1
    example = build_export(folder, compiler)
    for threads, feed in enumerate(feeds, 2):
        answer = run_export([example, "--threads", str(threads), "--runs", "3"], folder, compiled.inspect(), feed)
        assert_same_bits(answer.outputs, compiled.run(feed).values())


def test_the_example_does_not_write_over_what_it_reads(tmp_path):
    pliant.compile(negate(), export=tmp_path / "net", export_name="net")
    example, weights_file, data = build_export(tmp_path / "net"), tmp_path / "net/net_pliant.weights", tmp_path / "x"
    np.float32([1]).tofile(data)
    for output in (data, weights_file):
        with pytest.raises(CommandError, match="would replace"):
            call(example, "--weights", weights_file, "--input", data, "--output", output)
    assert np.fromfile(data, np.float32) == 1


def test_workers_do_not_race(tmp_path):
    proto, (_, feed) = program("network")
    compiled = pliant.compile(proto, export=tmp_path / "net")
    command = [build_export(tmp_path / "net", ["clang-22", "-fsanitize=thread"]), "--threads", "3", "--runs", "20"]
    answer = run_export(command, tmp_path / "net", compiled.inspect(), feed)
    assert_same_bits(answer.outputs, compiled.run(feed).values())


def test_two_models_link_into_one_program_and_keep_their_promises(tmp_path):
    pliant.compile(layers(), export=tmp_path / "layers")
    pliant.compile(program("loops")[0], export=tmp_path / "loops", host_target="llvm")
    shutil.copy(Path(__file__).with_name("export_api.c.in"), tmp_path / "test.c")
    sources = [path for path in tmp_path.rglob("*.[co]") if path.name != "main.c"]
    call(*SANITIZED, *STRICT, *sources, "-o", tmp_path / "test")
    assert call(tmp_path / "test", cwd=tmp_path) == "passed\n"


def test_cmake_builds_it_alone_and_inside_a_cpp_project(tmp_path):
    for name in ("first", "second"):
        pliant.compile(layers(), export=tmp_path / name)
    call("cmake", "-S", tmp_path / "first", "-B", tmp_path / "alone", "-G", "Ninja")
    call("cmake", "--build", tmp_path / "alone")
    assert "y: float32[7, 256]" in call(tmp_path / "alone/first_pliant_main", "--dim", "rows=7")

    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(both CXX C)\nadd_subdirectory(first)\nadd_subdirectory(second)\n"
        "add_executable(both both.cpp)\ntarget_link_libraries(both first_pliant second_pliant)\n"
    )
    (tmp_path / "both.cpp").write_text(
        '#include "first_pliant.h"\n#include "second_pliant.h"\n#include <cstdio>\n'
        'int main() { std::printf("%s %s", first_pliant_input(0)->name, second_pliant_output(0)->name); }\n'
    )
    call("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja")
    call("cmake", "--build", tmp_path / "build")
    assert call(tmp_path / "build/both") == "x y"


AWKWARD = [
    '*/ #error "/*',
    'a"; int b = "\\',
    "line\n#error\r\\\n",
    "??/??=%s%n{}{0}",
    "\u202eüñ\x017",
    "example_pliant PORTS SOURCES",
    "int",
]


@pytest.mark.parametrize("host_target", ["emitc", "llvm"])
@pytest.mark.parametrize("text", AWKWARD, ids=range(len(AWKWARD)))
def test_names_stay_text(text, host_target, tmp_path):
    proto = model("float[n] x, float[m] y, int64[1] i", "_z = Add(x, y) out = Gather(_z, i)")
    for node in proto.graph.node:
        node.name = text
    proto.graph.input[0].name = proto.graph.node[0].input[0] = text
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = text
    proto.graph.output[0].name = proto.graph.node[1].output[0] = text + "!"
    compiled = pliant.compile(proto, host_target=host_target, export=tmp_path / "out")
    description = compiled.inspect()
    for path in (tmp_path / "out").glob("*.[ch]"):
        assert path.read_bytes().isascii()
    example = build_export(tmp_path / "out", ["gcc" if host_target == "emitc" else "clang-22"])
    feed = {text: weights(3), "y": weights(3), "i": np.int64([1])}
    assert_same_bits(run_export([example], tmp_path / "out", description, feed).outputs, compiled.run(feed).values())
    for bad in ({"y": weights(2)}, {"i": np.int64([3])}):
        with pytest.raises(pliant.InputError) as expected:
            compiled.run(feed | bad)
        with pytest.raises(CommandError) as got:
            run_export([example], tmp_path / "out", description, feed | bad)
        assert text in str(expected.value)
        assert str(got.value) == f"status 1: error: {expected.value}\n"


@pytest.mark.parametrize(
    ("source", "folder", "name"),
    [("timer.onnx", "out", "timer"), ("model.onnx", "my net/", "my_net"), ("3d-ü.onnx", "out", "model_3d___")],
)
def test_the_name_comes_from_the_source_or_the_folder(source, folder, name, tmp_path):
    onnx.save(negate(), tmp_path / source)
    cli("compile", tmp_path / source, "--export", f"{tmp_path}/{folder}")
    assert (tmp_path / folder / f"{name}_pliant.h").exists()
    assert "y: float32[1]" in call(build_export(tmp_path / folder), cwd=tmp_path / folder)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_exporting_again_replaces_only_what_an_export_left(tmp_path):
    folder = tmp_path / "out"
    pliant.compile(negate(), export=folder, export_name="old")
    (folder / "notes.txt").write_text("mine")
    compiled = pliant.compile(lookup(), export=folder, host_target="llvm")
    pliant.compile(lookup(), export=tmp_path / "fresh/out", host_target="llvm")
    assert contents(folder) == contents(tmp_path / "fresh/out") | {"notes.txt": b"mine"}
    answer = run_export([build_export(folder)], folder, compiled.inspect(), lookup_feed())
    assert_same_bits(answer.outputs, compiled.run(lookup_feed()).values())

    (folder / "main.c").write_text("my own program")
    before = contents(folder)
    with pytest.raises(pliant.CompileError, match=r"would replace .*main\.c"):
        pliant.compile(negate(), export=folder)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"export_name": "a-b"}, "letters, digits and underscores"),
        ({"target": ["cpu:x86-64-v3", "cpu:aarch64"]}, "one architecture"),
        ({"export": None, "export_name": "a"}, "needs --export"),
        ({"export": "/dev/null/out"}, "cannot make the folder"),
    ],
)
def test_a_bad_export_leaves_nothing(options, message, tmp_path):
    with pytest.raises(pliant.CompileError, match=message):
        pliant.compile(negate(), **{"export": tmp_path / "out", **options})
    assert not list(tmp_path.iterdir())
