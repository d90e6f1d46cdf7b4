"""Compile options, as Python spells them."""

import re
from pathlib import Path

import numpy as np
import pytest

import pliant
from small_models import assert_lookup_right, build, cli, lookup, lookup_feed, negate


def saved(model, path):
    model.save(path)
    return path.read_bytes()


def summing():
    return build("sum (float[m, n] x, int64[1] axes) => (float[k] y) { y = ReduceSum<keepdims = 0>(x, axes) }")


def test_fixed_dimension():
    model = pliant.compile(lookup(), dims={"seq": 3})
    assert model.inspect()["inputs"][0]["shape"] == ["batch", 3]
    assert_lookup_right(model.run(lookup_feed(5, 3)), lookup_feed(5, 3))
    with pytest.raises(pliant.InputError, match=re.escape("has shape [5, 4]")):
        model.run(lookup_feed(5, 4))


def test_every_spelling_gives_the_same_artifact(tmp_path):
    source = tmp_path / "lookup.onnx"
    source.write_bytes(lookup().SerializeToString())
    cli("compile", source, "-o", tmp_path / "cli.pliant", "--dim", "seq=1:4:8", "--dim", "batch=2")
    for dims in (
        {"seq": (1, 4, 8), "batch": 2},
        {"batch": np.int64(2), "seq": [1, 4, 8]},
        {"seq": "1:4:8", "batch": "2"},
        ["seq=1:4:8", "batch=2"],
    ):
        model = pliant.compile(source, dims=dims, host_target="executor", precision="f32", target=None)
        assert saved(model, tmp_path / "python.pliant") == (tmp_path / "cli.pliant").read_bytes()


def test_constant_input(tmp_path):
    model = pliant.compile(summing(), constants={"axes": np.array([1])})
    assert [port["name"] for port in model.inspect()["inputs"]] == ["x"]
    assert model.run({"x": np.ones((2, 3), np.float32)})["y"].tolist() == [3, 3]

    np.save(tmp_path / "axes.npy", np.array([1], ">i8"))
    from_file = pliant.compile(summing(), constants={"axes": tmp_path / "axes.npy"})
    assert saved(from_file, tmp_path / "file.pliant") == saved(model, tmp_path / "array.pliant")


def test_value_bounds():
    ramp = build(
        "ramp (int64 n) => (int64[k] y) { y = Range(zero, n, one) }",
        zero=np.array(0),
        one=np.array(1),
    )
    model = pliant.compile(ramp, value_bounds={"n": (1, 3)})
    with pytest.raises(pliant.InputError, match="'n'"):
        model.run({"n": np.int64(4)})
    assert model.run({"n": np.int64(3)})["y"].tolist() == [0, 1, 2]


def test_code_for_another_cpu_is_saved_and_inspected_but_not_run(tmp_path):
    model = pliant.compile(negate(), target="cpu:x86-64-v4")
    assert "avx512f" in model.inspect()["targets"][0]["features"]
    model.save(tmp_path / "v4.pliant")
    with pytest.raises(pliant.ArtifactError, match="avx512f"):
        pliant.load(tmp_path / "v4.pliant", max_cpu="cpu:x86-64-v3")


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="needs AVX2")
def test_lower_target_runs_under_its_cap(tmp_path):
    pliant.compile(negate(), target=["cpu:x86-64-v3"]).save(tmp_path / "v3.pliant")
    model = pliant.load(tmp_path / "v3.pliant", max_cpu="cpu:x86-64-v3")
    assert model.run({"x": np.ones(19, np.float32)})["y"].tolist() == [-1] * 19


def test_dumping_ir_does_not_change_the_artifact(tmp_path):
    dumped = pliant.compile(negate(), dump_ir=tmp_path / "dumps")
    assert list((tmp_path / "dumps").glob("*.mlir"))
    assert saved(dumped, tmp_path / "a.pliant") == saved(pliant.compile(negate()), tmp_path / "b.pliant")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": {"seq": 3}}, "there is no option 'dim'; the nearest is 'dims'"),
        ({"presicion": None}, "the nearest is 'precision'"),
        ({"dims": {"seq": (9, 1)}}, "from least to most"),
        ({"dims": {"seq": 1.5}}, "'1.5' is not a 64-bit integer"),
        ({"dims": {"sequence": 3}}, "'sequence'"),
        ({"constants": {"absent": np.ones(1)}}, "'absent'"),
        ({"constants": {"ids": np.array(["text"])}}, "constant 'ids' has type <U4"),
        ({"constants": {"ids": "gone.npy"}}, "gone.npy"),
        ({"value_bounds": {"ids": 3}}, "expected LEAST:MOST"),
        ({"target": "z80"}, "z80"),
        ({"target": ""}, "expected TARGET"),
        ({"host_target": "c"}, "there is no host target 'c'"),
        ({"precision": ["f32", "f32"]}, "takes one value"),
        ({"stop_after": "import"}, "leaves no model"),
    ],
)
def test_bad_option(options, message):
    with pytest.raises(pliant.CompileError, match=re.escape(message)):
        pliant.compile(lookup(), **options)
