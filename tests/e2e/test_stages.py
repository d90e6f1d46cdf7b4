"""IR that is dumped after a stage, perhaps edited, and compiled onward."""

import re

import numpy as np
import onnx
import pytest

import pliant
from onnx_text import assert_same, model, random_feed, reference_session, weights

BODY = """
    _convolved = Conv<pads = [1, 1]>(x, filter)
    _product = MatMul(_convolved, w)
    y = Softmax(_product)
    _positive = Greater(x, zero)
    where = NonZero(_positive)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    proto = model("float[n, 8, 40] x", BODY, filter=weights(20, 8, 3) / 5, w=weights(40, 70) / 6, zero=0.0)
    path = tmp_path_factory.mktemp("stages") / "model.onnx"
    onnx.save(proto, path)
    pliant.compile(path, dump_ir=path.parent / "ir").save(path.with_suffix(".pliant"))
    return path


def test_every_stage_compiles_onward_to_the_same_bytes(source, tmp_path):
    dumps = sorted((source.parent / "ir").iterdir())
    assert [dump.stem[2:] for dump in dumps] == ["import", "optimize", "plan", "configure", "kernel", "host"]
    for dump in dumps:
        pliant.compile(dump).save(tmp_path / "again.pliant")
        assert (tmp_path / "again.pliant").read_bytes() == source.with_suffix(".pliant").read_bytes(), dump.name


def retiled(source, folder, config):
    text = (source.parent / "ir" / "3-configure.mlir").read_text()
    path = folder / "edited.mlir"
    path.write_text(re.sub(r"\{register_tile = \[\d+, \d+\][^}]*\}", "{" + config + "}", text))
    return path


@pytest.mark.parametrize(
    "config",
    [
        "register_tile = [3, 2], cache_tile = [6, 16], packing = constant, prefetch = right",
        "register_tile = [1, 1], cache_tile = [1, 1], packing = scratch",
        "register_tile = [5, 3], cache_tile = [100, 17], packing = scratch",
        "register_tile = [3, 1], cache_tile = [6, 3, 16], packing = kept, prefetch = right",
    ],
)
def test_a_contraction_follows_its_compilation_info(source, tmp_path, config):
    compiled, proto = pliant.compile(retiled(source, tmp_path, config)), onnx.load(source)
    assert sum(config in kernel["compilation_info"] for kernel in compiled.inspect()["kernels"]) == 2
    for n in (1, 3):
        feed = random_feed(proto, {"n": n})
        assert_same(compiled.run(feed)["y"], reference_session(proto).run(["y"], feed)[0])


def test_an_illegal_compilation_info_is_refused_with_the_reason(source, tmp_path):
    with pytest.raises(pliant.CompileError, match="needs packing = constant"):
        pliant.compile(retiled(source, tmp_path, "register_tile = [2, 2], cache_tile = [8, 8]"))


def test_a_dump_notices_that_its_weights_have_changed(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(model("float[n, 40] x", "y = MatMul(x, w)", w=weights(40, 70)), path)
    pliant.compile(path, dump_ir=tmp_path)
    onnx.save(model("float[n, 40] x", "y = MatMul(x, w)", w=-weights(40, 70)), path)
    with pytest.raises(pliant.CompileError, match="changed"):
        pliant.compile(tmp_path / "2-plan.mlir")


def test_the_workspace_is_a_formula_of_the_dimensions():
    proto = model(
        "float[batch, 8] x", "_hidden = MatMul(x, v) \n y = MatMul(_hidden, w)", v=weights(8, 384), w=weights(384, 4)
    )
    assert pliant.compile(proto).inspect()["workspace_bytes"] == "1536*batch"


def test_a_model_may_have_no_kernel():
    compiled = pliant.compile(model("float[n, 2] x", "y = Flatten<axis = 0>(x)"))
    x = weights(3, 2)
    assert compiled.inspect()["kernels"] == []
    np.testing.assert_array_equal(compiled.run({"x": x})["y"], x.reshape(1, 6))


def test_compilation_infos_round_trip(source):
    for kernel in pliant.load(source.with_suffix(".pliant")).inspect()["kernels"]:
        assert str(pliant.CompilationInfo.parse(kernel["compilation_info"])) == kernel["compilation_info"]
