"""The types that `--precision`, and a model's own 16 bits, give to the ONNX of a cluster."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

import pliant
from engine_models import DIMS, ROUNDED, layer
from half_models import DTYPE, ONNX_TYPE, ROUNDOFF, error_of, rounded, size_of
from onnx_text import model, reference_session, weights

# No result here has passed through more roundings.
ROUNDINGS = 8


class Cluster:
    """The one cluster that TensorRT would get."""

    def __init__(self, proto, folder, **options):
        self.compiled = pliant.compile(proto, offload="tensorrt", dims=DIMS, dump_ir=folder, **options)
        (self.engine,) = self.compiled.inspect()["engines"]
        self.proto = onnx.load(folder / f"{self.engine['name']}.onnx")
        onnx.checker.check_model(self.proto, full_check=True)
        self.graph = onnx.shape_inference.infer_shapes(self.proto, strict_mode=True).graph
        self.types = {
            each.name: each.type.tensor_type.elem_type for each in [*self.graph.value_info, *self.graph.input]
        }
        self.types |= {each.name: each.data_type for each in self.graph.initializer}

    def types_read_by(self, *kinds):
        return {self.types[node.input[0]] for node in self.graph.node if node.op_type in kinds}

    def types_of_weights(self):
        return {each.data_type for each in self.graph.initializer if np.prod(each.dims) > 128}

    def run(self, feed):
        """By ONNX's own reference, which has every type. Further outputs serve to check indices."""
        return ReferenceEvaluator(self.proto).run(None, feed)[0]


def exact(proto, feed):
    return reference_session(proto).run(None, feed)[0]


@pytest.mark.parametrize("precision", ROUNDOFF)
def test_products_read_16_bits_and_norms_and_softmax_stay_f32(precision, tmp_path):
    proto, feed = ROUNDED["layer"]
    cluster = Cluster(proto, tmp_path, precision=precision)
    assert (cluster.engine["precision"], cluster.types_of_weights()) == (precision, {ONNX_TYPE[precision]})
    assert cluster.types_read_by("ReduceSum", "Softmax", "Sqrt") == {TensorProto.FLOAT}
    # Casts to f32 are how TensorRT is told to add the products of f16 up in f32.
    assert cluster.types_read_by("MatMul") == {{"f16": TensorProto.FLOAT, "bf16": TensorProto.BFLOAT16}[precision]}
    # Unless a cast back follows, it multiplies in f32.
    readers = {name: node.op_type for node in cluster.graph.node for name in node.input}
    assert {readers[node.output[0]] for node in cluster.graph.node if node.op_type in ("MatMul", "Softmax")} == {"Cast"}
    assert 0.1 < error_of(cluster.run(feed), exact(proto, feed)) / ROUNDOFF[precision] < ROUNDINGS


@pytest.mark.parametrize("precision", ROUNDOFF)
def test_no_cast_parts_a_convolution_from_what_follows_it(precision, tmp_path):
    cluster = Cluster(ROUNDED["block"][0], tmp_path, precision=precision)
    assert cluster.types_read_by("Conv", "Relu", "MaxPool") == {ONNX_TYPE[precision]}
    assert cluster.types_read_by("ReduceSum") == {TensorProto.FLOAT}
    assert [node.op_type for node in cluster.graph.node].count("Cast") == 2


@pytest.mark.parametrize("name", ROUNDED)
def test_answers_in_f16(name):
    proto, feed = ROUNDED[name]
    got = pliant.compile(proto, offload="onnxruntime", precision="f16").run(feed)["y"]
    assert 0.01 < error_of(got, exact(proto, feed)) / ROUNDOFF["f16"] < ROUNDINGS


def test_onnx_runtime_keeps_f32_in_place_of_bf16():
    proto, feed = ROUNDED["layer"]
    got = pliant.compile(proto, offload="onnxruntime", precision="bf16").run(feed)["y"]
    assert error_of(got, exact(proto, feed)) < 1e-5


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_query_that_sees_no_key_gives_zeros(tmp_path):
    proto, feed = layer(mask=-np.inf), {"ids": np.array([0, 1, 2])}
    got = Cluster(proto, tmp_path, precision="f16").run(feed)
    assert error_of(got, exact(proto, feed)) < ROUNDINGS * ROUNDOFF["f16"]


def test_a_residual_stream_may_outgrow_f16(tmp_path):
    proto, feed = layer(output_scale=2e5), ROUNDED["layer"][1]
    got = Cluster(proto, tmp_path, precision="f16").run(feed)
    assert error_of(got, exact(proto, feed)) < ROUNDINGS * ROUNDOFF["f16"]


@pytest.mark.parametrize("precision", ROUNDOFF)
def test_a_model_saved_in_16_bits_is_one_cluster_that_holds_its_weights(precision, tmp_path):
    body = f"""
        _a = MatMul(x, w)
        _wide = Cast<to = 1>(_a)
        _b = Tanh(_wide)
        _narrow = Cast<to = {ONNX_TYPE[precision]}>(_b)
        y = MatMul(_narrow, w)
    """
    proto = model(f"{DTYPE[precision]}[n, 32] x", body, w=rounded(weights(32, 32) / 6, precision))
    cluster = Cluster(proto, tmp_path)
    assert (cluster.engine["precision"], cluster.types_of_weights()) == (precision, {ONNX_TYPE[precision]})
    assert len(cluster.engine["inputs"]) == 1
    feed = {"x": rounded(weights(5, 32), precision)}
    got, expected = (pliant.compile(proto, **options).run(feed)["y"] for options in ({"offload": "onnxruntime"}, {}))
    assert error_of(got, expected) < 2 * ROUNDOFF[precision]


SPIKED = weights(64, 64) / 50
SPIKED[0, 0] = 2000
STRAINED = {
    "scores that fit only once scaled": ("y = Attention(x, x, x)", 40 + weights(1, 1, 4, 64), {}),
    "sums that fit only once scaled": (
        "y = Gemm<alpha = 0.01>(x, w)",
        np.full((4, 64), 8000),
        {"w": 0.2 + weights(64, 64) / 200},
    ),
    "one weight far above the rest": ("y = MatMul(x, w)", weights(4, 64) / 20, {"w": SPIKED}),
}


@pytest.mark.parametrize("name", STRAINED)
def test_a_model_saved_in_f16_keeps_its_range(name, tmp_path):
    body, x, constants = STRAINED[name]
    halves = {key: value.astype(np.float16) for key, value in constants.items()}
    sizes = ", ".join(["n", *map(str, x.shape[1:])])
    proto, x = model(f"float16[{sizes}] x", body, opset=23, **halves), x.astype(np.float16)
    cluster = Cluster(proto, tmp_path)
    got = cluster.run({cluster.graph.input[0].name: x.astype(np.float32)})
    expected = pliant.compile(proto).run({"x": x})["y"]
    # The first column is the outlier's, and would hide the others.
    assert error_of(got.reshape(expected.shape)[..., 1:], expected[..., 1:]) < ROUNDINGS * ROUNDOFF["f16"]


def test_one_column_of_a_residual_stream_may_outgrow_f16(tmp_path):
    w = np.abs(weights(64, 64)) / 50
    w[:, 0] = 30
    body = "_n = RMSNormalization(x, gain) \n _p = MatMul(_n, w) \n y = Add(x, _p)"
    proto = model("float[n, 64] x", body, opset=23, gain=np.full(64, 200, np.float32), w=w)
    feed = {"x": 1 + weights(4, 64) / 8}
    assert error_of(Cluster(proto, tmp_path, precision="f16").run(feed), exact(proto, feed)) < 2 * ROUNDOFF["f16"]


def test_the_flag_outranks_the_type_of_a_table(tmp_path):
    half = weights(32, 32).astype(np.float16)
    proto = model("int64[n] ids", "_rows = Gather(table, ids) \n y = MatMul(_rows, w)", table=half, w=half.T)
    cluster = Cluster(proto, tmp_path, precision="bf16")
    assert (cluster.engine["precision"], cluster.types_read_by("MatMul")) == ("bf16", {TensorProto.BFLOAT16})


def test_int4_is_symmetric_in_blocks_of_64_and_spares_the_last_layer(tmp_path):
    first, last = weights(128, 96), weights(96, 64)
    first[:64, 0] = 0
    proto = model(
        "float[n, 128] x",
        "_a = MatMul(x, v) \n _b = MatMul(_a, w) \n y = MatMul(_b, u)",
        v=first,
        w=last,
        u=weights(64, 8),
    )
    cluster = Cluster(proto, tmp_path, precision="int4")
    (node,) = (each for each in cluster.graph.node if each.op_type == "DequantizeLinear")
    assert {each.name: each.i for each in node.attribute} == {"axis": 0, "block_size": 64}
    stored = {each.name: numpy_helper.to_array(each) for each in cluster.graph.initializer}
    codes, scales = (stored[name] for name in node.input)
    assert (cluster.types[node.input[0]], scales.shape) == (TensorProto.INT4, (2, 96))
    assert (scales > 0).all()
    decoded = codes.astype(np.float32) * scales.repeat(64, 0)
    # Sixteen even steps leave at least a tenth of normal noise.
    assert error_of(decoded, first) < 0.11
    feed = {"x": weights(4, 128)}
    assert error_of(cluster.run(feed), feed["x"] @ decoded @ last @ weights(64, 8)) < 1e-5


def test_the_stand_in_follows_the_precision(tmp_path):
    proto = model("float[n, 512] x", "y = MatMul(x, w)", w=weights(512, 512))
    options = {"offload": "tensorrt", "target": "opencl", "dims": DIMS}
    sizes = [size_of(pliant.compile(proto, precision=each, **options), tmp_path) for each in ("f32", "f16")]
    assert sizes[1] / sizes[0] == pytest.approx(0.5, abs=0.03)


def test_ir_that_is_resumed_keeps_the_precision(tmp_path):
    onnx.save(ROUNDED["layer"][0], tmp_path / "m.onnx")
    cluster = Cluster(tmp_path / "m.onnx", tmp_path, precision="f16")
    pliant.compile(tmp_path / "2-plan.mlir", dump_ir=tmp_path / "again")
    assert onnx.load(tmp_path / "again/tensorrt_cluster.onnx") == cluster.proto
