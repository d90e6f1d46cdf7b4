"""Outlining for TensorRT, which needs no GPU, and the same path run on the ONNX Runtime engine."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import pliant
from accelerators import run_python
from engine_models import OFFLOADED
from graph_ir import Program
from onnx_text import assert_matches_reference, model, sizes
from small_models import assert_layers_right, assert_lookup_right, cli, layers, layers_feed, lookup, lookup_feed

HOST_TARGETS = ["executor", "llvm", "emitc"]


def engines_of(name, **more):
    proto, _, options = OFFLOADED[name]
    return pliant.compile(proto, offload="tensorrt", **{**options, **more}).inspect()["engines"]


@pytest.mark.parametrize("host_target", HOST_TARGETS)
@pytest.mark.parametrize("name", OFFLOADED)
def test_answers(name, host_target):
    proto, runs, options = OFFLOADED[name]
    compiled = assert_matches_reference(
        proto, runs * 2, offload="onnxruntime", host_target=host_target, place=options.get("place")
    )
    assert {engine["backend"] for engine in compiled.inspect()["engines"]} == {"onnxruntime"}


@pytest.mark.parametrize("name", OFFLOADED)
def test_clusters_pass_the_checker(name, tmp_path):
    for engine in engines_of(name, dump_ir=tmp_path):
        cluster = onnx.load(tmp_path / f"{engine['name']}.onnx")
        onnx.checker.check_model(cluster, full_check=True)
        assert [port.name for port in cluster.graph.input] == [port["name"] for port in engine["inputs"]]


def test_the_rest_may_run_on_opencl():
    proto, runs, _ = OFFLOADED["diamond"]
    description = assert_matches_reference(
        proto, runs, offload="onnxruntime", target="opencl", place={"z": "opencl"}
    ).inspect()
    assert {kernel["device"] for kernel in description["kernels"] if "z" in kernel["nodes"]} == {"opencl"}


def test_a_reshape_joins_its_cluster_with_a_host_tensor():
    (engine,) = engines_of("reshape")
    assert (engine["backend"], engine["call"], engine["nodes"]) == ("tensorrt", "call", ["active", "folded", "y"])
    inputs = [(port["name"], port["memory_space"], port["host_tensor"]) for port in engine["inputs"]]
    assert inputs == [("x", "device", False), ("shape", "host", True)]


@pytest.mark.parametrize("n", [(1, 8), (1, 2, 8), (1, 7, 8), (3, 20)])
def test_the_typical_sizes_are_ones_that_the_model_runs_at(n):
    (engine,) = engines_of("reshape", dims={"n": n})
    x, shape = (port["profile"] for port in engine["inputs"])
    assert (x["least"], x["most"], shape["least"], shape["most"]) == ([n[0], 6], [n[-1], 6], [1, 1], [12, 12])
    assert np.prod(x["typical"]) == np.prod(shape["typical"])
    assert len(n) == 2 or x["typical"][0] == n[1]


def test_a_computed_size_enters_as_a_host_tensor():
    proto = model(
        "float[n] x, float[m] other",
        """
        _shape = Shape(other)
        _all = Concat<axis = 0>(_shape, one)
        _wide = Expand(x, _all)
        y = Softmax<axis = 0>(_wide)
        """,
        one=[1],
    )
    compiled = assert_matches_reference(proto, sizes("n m", (3, 2), (1, 5)), offload="onnxruntime")
    assert [(port["name"], port["host_tensor"]) for port in compiled.inspect()["engines"][0]["inputs"]] == [
        ("x", False),
        ("m", True),
    ]


def test_clusters_are_as_large_as_they_can_be_without_a_cycle():
    first, second = (set(engine["nodes"]) for engine in engines_of("diamond"))
    assert {"before", "beside", "y"} <= first
    assert {"both", "z"} <= second


def test_the_engine_allocates_what_the_data_decides():
    (engine,) = engines_of("selection")
    assert engine["call"] == "call_alloc"
    assert {"where", "picked", "y"} <= set(engine["nodes"])


def test_a_pinned_node_is_left_out():
    assert [("thin" in engine["nodes"]) for engine in engines_of("network")] == [False, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {}}, "dimension 'n'; give --dim n="),
        ({"value_bounds": {}}, "dimension 'shape.0'; give --value-bounds shape="),
        ({"tensorrt_level": 6}, "--tensorrt-level goes from 0 to 5"),
    ],
)
def test_what_is_missing_is_named(options, message):
    with pytest.raises(pliant.CompileError, match=message):
        engines_of("reshape", **options)


@pytest.mark.parametrize("index", [10, -11, 2**63 - 1, -(2**63)])
def test_a_bad_index_is_reported_as_a_kernel_would(index):
    compiled = pliant.compile(lookup(), offload="onnxruntime")
    with pytest.raises(
        pliant.InputError, match=rf"index {index} is out of range for an axis of size 10 in Gather \(node 'embed'\)"
    ):
        compiled.run({**lookup_feed(), "ids": np.array([[0, index, 1], [2, 3, 4]])})
    for feed in (lookup_feed(), lookup_feed(0, 3), {**lookup_feed(), "ids": np.full((2, 3), -10)}):
        assert_lookup_right(compiled.run(feed), feed)


def test_a_zero_loses_its_sign_when_zero_is_added():
    compiled = pliant.compile(
        model("float[n] x", "_sum = Add(x, zero) \n y = Div(one, _sum)", zero=0.0, one=1.0), offload="onnxruntime"
    )
    np.testing.assert_array_equal(compiled.run({"x": np.float32([-0.0, -2])})["y"], [np.inf, -0.5])


def test_several_callers_at_once():
    compiled, feeds = pliant.compile(layers(), offload="onnxruntime"), [layers_feed(i) for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for feed, outputs in zip(feeds, pool.map(compiled.run, feeds), strict=True):
            assert_layers_right(outputs, feed)


@pytest.mark.parametrize("host_target", HOST_TARGETS)
def test_the_task_for_textual_ir(host_target, tmp_path):
    source = Program()
    x, at = source.input("f4", ["n", 20, 30]), source.input("i4", [2, 5])
    shape = ["n", 2, 5, 30]
    index = source.broadcast(source.op(f"reshape {at}", [at], [1, 2, 5, 1]), shape)
    gathered = source.op(f"gather {x}[{index}] [0, -1, 3]", [x, index], shape)
    path = source.write(tmp_path, [source.map("add", gathered, gathered)])
    flags = ["--task", "tensorrt-to-executable", "--host-target", host_target, "-o", tmp_path / "m.pliant"]
    assert "dimension 'n'" in cli("compile", path, *flags, status=1).stderr
    cli("compile", path, *flags, "--dim", "n=1:10", "--tensorrt-level", 1)
    description = json.loads(cli("inspect", tmp_path / "m.pliant", "--json").stdout)
    assert [(engine["backend"], engine["call"]) for engine in description["engines"]] == [("tensorrt", "call_alloc")]
    assert (description["kernels"], description["host_target"]) == ([], host_target)

    cli("compile", path, *flags, "--offload", "onnxruntime")
    arrays = [np.arange(6000, dtype="f4").reshape(10, 20, 30), np.arange(-3, 7, dtype="i4").reshape(2, 5)]
    got = pliant.load(tmp_path / "m.pliant").run(source.feed(arrays))["out0"]
    np.testing.assert_array_equal(got, 2 * arrays[0].take(arrays[1], 1))


def test_random_graphs_agree_with_onnx_runtime():
    run_python("-m", "random_onnx", "--count", 60, "--offload", "onnxruntime")
