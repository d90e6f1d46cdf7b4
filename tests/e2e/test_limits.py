"""Models that are very large, very deep or very old."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import pliant
from onnx_text import assert_same, model, weights
from small_models import cli


def test_the_operator_table_in_the_docs_is_current():
    assert cli("operators").stdout in (Path(__file__).parents[2] / "docs/operators.md").read_text()


def test_weights_beyond_four_gigabytes_into_a_file(tmp_path):
    proto = model("float[n, 1] x", "y = Add(x, w)", w=weights(300))
    with (tmp_path / "w.bin").open("wb") as sparse:
        sparse.seek(5 << 30)
        sparse.write(weights(300).tobytes())
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], "w.bin", offset=5 << 30)
    proto.graph.initializer[0].ClearField("raw_data")
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    assert_same(pliant.compile(tmp_path / "m.onnx").run({"x": np.float32([[0]])})["y"], weights(300)[None])


def test_what_old_exporters_write():
    proto = model("float[n, 3] x", "_sum = Add(x, w)\ny = Softmax(_sum)", opset=7, w=np.zeros(3, np.float32))
    proto.ir_version = 3
    proto.graph.input.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [3]))
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    proto.graph.value_info.append(onnx.helper.make_tensor_value_info("_sum", onnx.TensorProto.INT8, [1, 99]))
    for node in proto.graph.node:
        node.ClearField("name")
    assert_same(pliant.compile(proto).run({"x": np.ones((5, 3), np.float32)})["y"], np.full((5, 3), 1 / 3, np.float32))


def test_a_constant_that_keeps_doubling_is_not_stored(tmp_path):
    body = "\n".join(f"_c{i + 1} = Concat<axis = 0>(_c{i}, _c{i})" for i in range(33))
    pliant.compile(model("int64[n] at", body + "\ny = Gather(_c33, at)", _c0=weights(2))).save(tmp_path / "m.pliant")
    assert (tmp_path / "m.pliant").stat().st_size < 1e6


def nested(depth):
    body = "y0 = Neg(x)"
    for level in range(depth):
        other = f"else_branch = e () => (z{level}) {{ z{level} = Abs(x) }}"
        body = f"y{level + 1} = If(c) <then_branch = t () => (y{level}) {{ {body} }}, {other}>"
    return model("float[n] x, bool c", body)


def calls_that_multiply(depth):
    header = '<domain: "own", opset_import: ["" : 21, "own" : 1]>'
    functions = "".join(f"{header} F{i + 1} (a) => (c) {{ b = own.F{i}(a) c = own.F{i}(b) }}" for i in range(depth))
    return onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 21, "own" : 1]> main (float[n] x) => (y) {{ y = own.F{depth}(x) }}
        {header} F0 (a) => (b) {{ b = Neg(a) }} {functions}
    """)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: model("float[n] x", "y = Unsqueeze(x, axes)", axes=list(range(32))), "supports at most 32"),
        (lambda: nested(26), "nests graphs more than 24 deep"),
        (lambda: calls_that_multiply(40), "more than 1000000 nodes"),
    ],
)
def test_a_limit_is_named(make, cause):
    with pytest.raises(pliant.CompileError, match=re.escape(cause)):
        pliant.compile(make())


@pytest.mark.parametrize("node", ["Add({0}, one)", "Softmax({0})", "Transpose({0})", "Concat<axis = 0>({0}, none)"])
def test_a_long_chain(node):
    body = "\n".join(f"_v{i + 1} = {node.format(f'_v{i}')}" for i in range(3000))
    proto = model("float[n, 2] _v0", body + "\ny = Identity(_v3000)", one=1.0, none=np.zeros((0, 2), np.float32))
    x = np.full((3, 2), 0.5, np.float32)
    assert_same(pliant.compile(proto).run({"_v0": x})["y"], x + 3000 * node.startswith("Add"))
