"""A model that Pliant cannot take is refused, with the cause. So is a damaged one."""

import random
from pathlib import Path

import numpy as np
import onnx
import pytest

import pliant
from onnx_text import assert_same, model, weights


def refusal(source: object, **options: object) -> str:
    with pytest.raises(pliant.CompileError) as caught:
        pliant.compile(source, **options)
    return str(caught.value)


def test_one_error_lists_every_missing_operator():
    body = """
        split = StringSplit(x)
        again = StringSplit(x)
        y = If(flag) <
            then_branch = a () => (mapped) { mapped = ai.onnx.ml.CastMap(x) },
            else_branch = b () => (same) { same = Identity(x) }
        >
    """
    assert refusal(model("float[n] x, bool flag", body)) == (
        "model.onnx uses 2 operators that Pliant lacks: StringSplit (node 'split'), "
        "ai.onnx.ml.CastMap (node 'CastMap_3')"
    )


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("Add(x)", "lacks its input 1"),
        ("Relu(x, x)", "has an input 1 ('x')"),
        ("Relu<leak = 0.5>(x)", "has the attribute 'leak'"),
        ("Concat(x, x)", "lacks its attribute 'axis'"),
        ("Softmax<axis = 1.5>(x)", "'axis' must be an integer"),
        ("Softmax<axis = 2>(x)", "axis 2 is out of range for rank 2"),
        ('Gelu<approximate = "fast">(x)', "'approximate' is 'fast'"),
        ("Add(x, k)", "one element type, not float32 and int64"),
        ("Sqrt(k)", "not defined on int64"),
        ("Cast<to = 14>(x)", "element type complex64"),
        ("Add(x, five)", "cannot broadcast [5] to [n, 3]"),
        ("MatMul(x, five)", "cannot multiply [n, 3] by [5]"),
        ("Transpose<perm = [0, 0]>(x)", "axis 0 is given twice"),
        ("Concat<axis = 0>(x, five)", "rank 2, not one of shape [5]"),
        ("Reshape(x, five)", "needs integer elements"),
        ("Reshape(five, seven)", "cannot reshape [5] to [7]"),
        ("Reshape(x, list)", "needs a fixed number of integers"),
        ("Gather(five, seven)", "index 7 is out of range"),
        ("ReduceSum(x, k)", "'k' must be known when compiling"),
        ("Conv(x, x)", "rank at least 3"),
        ("MaxPool<kernel_shape = [2], strides = [0]>(image)", "'strides' must be 1 numbers from 1"),
        ("ConstantOfShape(huge)", "too large"),
    ],
)
def test_a_bad_node_is_named_with_its_cause(node, cause):
    constants = {"five": weights(5), "seven": [7], "image": weights(1, 1, 4), "huge": [2**40, 2**40]}
    message = refusal(model("float[n, 3] x, int64[1] k, int64[n] list", f"y = {node}", **constants))
    assert message.startswith(f"{node.replace('<', '(').split('(')[0]} (node 'y'): ")
    assert cause in message


@pytest.mark.parametrize(
    ("inputs", "body", "cause"),
    [
        ("float[n] x", "y = Add(x, ghost)", "reads 'ghost' but nothing defines it"),
        ("float[n] x", "y = Add(x, z)\nz = Neg(y)", "reads 'y' before node 'y' can define it: the graph has a cycle"),
        ("float[n] x", "y = Neg(x)\ny = Abs(x)", "defines 'y', which is already defined"),
        ("float[n] x", "_y = Neg(x)", "has no outputs"),
        ("float[n] x, float[n] x", "y = Neg(x)", "two inputs are named 'x'"),
        ("float[] x", "y = Neg(x)", "input 'x' declares no shape"),
        ("complex64[n] x", "y = Neg(x)", "input 'x' has the element type complex64"),
        ("string[n] x", "y = Identity(x)", "input 'x' has the element type string"),
        ("seq(float[n]) x", "y = Identity(x)", "input 'x' is not a tensor"),
        ("float[1, 1, n] x", "y, at = Relu(x)", "does not support its output 1 ('at')"),
        (
            "float[n] x, bool c",
            "y = If(c) <then_branch = a () => (p) { p = Neg(x) }, else_branch = b () => (q) { q = IsNaN(x) }>",
            "one element type and rank",
        ),
    ],
)
def test_a_bad_graph(inputs, body, cause):
    assert cause in refusal(model(inputs, body))


def test_an_opset_from_the_future():
    assert "uses opset 999" in refusal(model("float[n] x", "y = Neg(x)", opset=999))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dims": {"bacth": 2}}, "names 'bacth', but the model has no such dimension; did you mean 'batch'?"),
        ({"constants": {"cont": np.int64([1])}}, "did you mean 'count'?"),
        ({"constants": {"count": np.int32([1])}}, "holds int64, but the constant for it holds int32"),
        ({"constants": {"count": np.int64([1, 2])}}, "has shape [2]"),
        ({"value_bounds": {"counts": (1, 2)}}, "did you mean 'count'?"),
        ({"value_bounds": {"x": (1, 2)}}, "'x' is float32[batch]"),
    ],
)
def test_an_option_that_does_not_fit_the_model(options, cause):
    assert cause in refusal(model("float[batch] x, int64[1] count", "y = Tile(x, count)"), **options)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
    ],
)
def test_a_file_that_is_no_model(contents, cause):
    assert cause in refusal(contents)


def test_a_path_that_is_no_file(tmp_path):
    assert "folder" in refusal(tmp_path)
    assert "No such file" in refusal(tmp_path / "absent.onnx")


def adder() -> onnx.ModelProto:
    return model("float[n, 1] x", "y = Add(x, w)", w=weights(300))


def assert_adds(source: object) -> None:
    assert_same(pliant.compile(source).run({"x": np.float32([[1]])})["y"], weights(300)[None] + 1)


def test_a_cut_file():
    whole = adder().SerializeToString()
    for length in (1, 30, len(whole) // 2, len(whole) - 6, len(whole) - 1):
        assert "cut short" in refusal(whole[:length])


def test_a_damaged_file_never_kills_the_compiler():
    body = "_s = Shape(x)\n_t = Transpose<perm = [1, 0]>(x)\n_r = Reshape(_t, _s)\ny = Softmax<axis = 1>(_r)"
    whole = model("float[n, 3] x", body).SerializeToString()
    generator = random.Random(0)
    refused = 0
    for _ in range(30):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.randrange(256)
        try:
            pliant.compile(bytes(damaged))
        except pliant.CompileError:
            refused += 1
    assert refused > 15


def test_elements_in_each_kind_of_field():
    proto = adder()
    assert_adds(proto)
    proto.graph.initializer[0].CopyFrom(onnx.helper.make_tensor("w", onnx.TensorProto.FLOAT, [300], weights(300)))
    proto.graph.input.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [300]))
    assert_adds(proto)
    proto.graph.initializer[0].dims[0] = 301
    assert "tensor 'w' holds 1200 bytes, but float32[301] takes 1204" in refusal(proto)
    proto.graph.initializer[0].dims[0] = -300
    assert "tensor 'w' has the impossible shape [-300]" in refusal(proto)


def save_with_external_data(folder: Path, **entries: str) -> Path:
    proto = adder()
    tensor = proto.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value)
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    return folder / "model.onnx"


def test_external_data_behind_a_symbolic_link(tmp_path):
    (tmp_path / "blob").write_bytes(b"odd" + weights(300).tobytes())
    path = save_with_external_data(tmp_path / "snapshot", location="w.bin", offset="3")
    (path.parent / "w.bin").symlink_to(tmp_path / "blob")
    assert_adds(path)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "absent.bin"}, "cannot read the external data of tensor 'w'"),
        ({"location": "w.bin", "offset": "4"}, "is too short"),
        ({"location": "w.bin", "offset": str(2**64 - 1)}, "is too short"),
        ({"location": "w.bin", "offset": "-1"}, "not a number of bytes"),
        ({"location": "w.bin", "length": "8"}, "holds 8 bytes"),
        ({"location": "../w.bin"}, "outside the model's folder"),
        ({"location": "sub/../../w.bin"}, "outside the model's folder"),
        ({"location": "{outside}/w.bin"}, "outside the model's folder"),
        ({}, "without a valid location"),
    ],
)
def test_bad_external_data(tmp_path, entries, cause):
    path = save_with_external_data(tmp_path / "model", **{k: v.format(outside=tmp_path) for k, v in entries.items()})
    for folder in (tmp_path, path.parent):
        (folder / "w.bin").write_bytes(weights(300).tobytes())
    assert cause in refusal(path)
