"""Pliant as an execution provider of ONNX Runtime."""

import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, InvalidGraph

import pliant.ep
from onnx_text import assert_same, model, random_feed, reference_session, weights

NAME = pliant.ep.get_ep_name()
NO_COMPILER = {"compiler": "/nowhere/pliant"}
if not any(device.ep_name == NAME for device in ort.get_ep_devices()):
    ort.register_execution_provider_library(NAME, pliant.ep.get_library_path())


def options_with(threads=2, **entries):
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 1
    for key, value in entries.items():
        options.add_session_config_entry(key.replace("_", ".", 1), str(value))
    return options


def open_session(source, options=None, **provider_options):
    options = options or options_with()
    options.add_provider_for_devices([each for each in ort.get_ep_devices() if each.ep_name == NAME], provider_options)
    source = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
    return ort.InferenceSession(source, options, enable_fallback=False)


def assert_right(session, proto, **given):
    feed = random_feed(proto, given)
    for got, expected in zip(session.run(None, feed), reference_session(proto).run(None, feed), strict=True):
        assert_same(got, expected)


def logged(capfd):
    """What each graph's partition said it takes, and why each node was left."""
    log = capfd.readouterr().err
    return re.findall(r"Pliant takes (.*?parts?)", log), dict(re.findall(r"leaves \w+ \(node '(.*?)'\): (.*)", log))


def layer():
    return model("float[batch, 96] x", "_p = MatMul(x, w) \n y = Tanh(_p)", w=weights(96, 96) / 8)


def through_text():
    """Two products, with a detour through strings between them."""
    body = """_p = MatMul(x, w)
        _whole = Cast<to = 7>(_p)
        _text = Cast<to = 8>(_whole)
        _back = Cast<to = 1>(_text)
        _sum = Add(_back, _p)
        _w = DequantizeLinear(codes, scale)
        y = MatMul(_sum, _w)"""
    codes = np.arange(64 * 32).astype(np.int8).reshape(64, 32)
    return model("float[batch, 64] x", body, w=np.eye(64, dtype=np.float32) * 4, codes=codes, scale=1 / 1024)


def test_a_whole_model_runs_at_any_size_and_comes_from_the_cache(capfd, tmp_path):
    open_session(layer(), cache_dir=str(tmp_path))
    assert logged(capfd) == (["2 of 2 nodes, in 1 part"], {})
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:100])
    session = open_session(layer(), cache_dir=str(tmp_path))
    for batch in (0, 1, 300):
        assert_right(session, layer(), batch=batch)
    inode = entry.stat().st_ino
    open_session(layer(), cache_dir=str(tmp_path))
    assert [each.stat().st_ino for each in tmp_path.iterdir()] == [inode]


def test_text_is_left_and_a_weight_stays_with_its_reader(capfd, tmp_path):
    session = open_session(through_text(), cache_dir=str(tmp_path))
    assert logged(capfd) == (["5 of 7 nodes, in 2 parts"], {"text": "'_text' is text", "back": "'_text' is text"})
    assert_right(session, through_text(), batch=5)
    inputs = [[port["name"] for port in pliant.load(each).inspect()["inputs"]] for each in tmp_path.iterdir()]
    assert sorted(inputs) == [["_back", "_p"], ["x"]]


def test_the_compiler_says_which_nodes_it_refuses(capfd):
    body = """_p = MatMul(x, w)
        _hash = com.microsoft.MurmurHash3(ids)
        _noise = Cast<to = 1>(_hash)
        _wave = Sin(_noise)
        _sum = ReduceSum(_p, axes)
        y = Add(_p, _wave)
        z = Neg(_sum)"""
    proto = model("float[batch, 96] x, int32[96] ids, int64[count] axes", body, w=weights(96, 96))
    session = open_session(proto, small_parts="take")
    _, left = logged(capfd)
    assert left["hash"] == "Pliant lacks the operator"
    assert "p" not in left
    assert "y" not in left
    feed = random_feed(proto, {"batch": 3, "axes": [1]})
    for got, expected in zip(session.run(None, feed), reference_session(proto).run(None, feed), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-3)


def test_a_small_part_is_left_without_a_compiler(capfd):
    proto = model("float[n] x", "y = Relu(x)")
    assert_right(open_session(proto, **NO_COMPILER), proto, n=3)
    assert logged(capfd) == (["0 of 1 nodes, in 0 parts"], {"y": "its part is too small to gain"})


def test_a_branch_has_parts_of_its_own(capfd):
    body = """y = If(flag) <
        then_branch = yes () => (float[batch, 96] a) { p = MatMul(x, w) \n a = Tanh(p) },
        else_branch = no () => (float[batch, 96] b) { b = Neg(x) }>"""
    proto = model("bool flag, float[batch, 96] x", body, w=weights(96, 96) / 8)
    session = open_session(proto)
    assert "2 of 2 nodes, in 1 part" in logged(capfd)[0]
    for flag in (True, False):
        assert_right(session, proto, batch=4, flag=flag)


def test_the_body_of_an_operator_that_is_expanded():
    body = """_items = SequenceConstruct(x, x)
        _mapped = SequenceMap(_items) <body = each (float[n, 96] a) => (float[n, 96] b) { b = MatMul(a, w) }>
        y = ConcatFromSequence<axis = 0>(_mapped)"""
    proto = model("float[n, 96] x", body, w=weights(96, 96) / 8)
    assert_right(open_session(proto), proto, n=2)


def test_provider_options_are_compile_options():
    session = open_session(through_text(), dims="batch=1:4,absent=3")
    assert_right(session, through_text(), batch=4)
    with pytest.raises(InvalidArgument, match="batch"):
        session.run(None, {"x": np.ones((5, 64), np.float32)})
    for name, value, words in (("precison", "bf16", "precision"), ("dims", "x", "'='"), ("state", "auto", "not for")):
        with pytest.raises(Exception, match=words):
            open_session(layer(), **{name: value})


def test_options_that_name_nodes_or_axes_reach_only_the_parts_that_have_them():
    assert_right(open_session(through_text(), place="y=cpu", dims="x.dim0=1:8"), through_text(), batch=2)


def test_a_branch_may_be_one_that_the_promised_sizes_never_take():
    body = """y = If(flag) <
        then_branch = yes () => (float[?, 96] a) { a = MatMul(x, w) },
        else_branch = no () => (float[?, 96] b) { row = Reshape(x, one_row) \n b = MatMul(row, w) }>"""
    proto = model("bool flag, float[batch, 96] x", body, w=weights(96, 96) / 8, one_row=[1, 96])
    assert_right(open_session(proto, dims="batch=3"), proto, batch=3, flag=True)


def test_the_declared_sizes_of_inner_values_bind_no_run():
    stale = through_text()
    stale.graph.value_info.append(onnx.helper.make_tensor_value_info("_back", onnx.TensorProto.FLOAT, [1, 64]))
    assert_right(open_session(stale), through_text(), batch=3)
    body = """y = Loop(trips, "", x) <body = trip (int64 i, bool go, float[1, 96] rows)
                                           => (bool on, float[?, 96] more) {
        on = Identity(go)
        added = MatMul(rows, w)
        more = Concat<axis = 0>(rows, added)
    }>"""
    growing = model("float[1, 96] x", body, w=weights(96, 96) / 8, trips=3)
    assert_right(open_session(growing), growing)


def test_one_element_stands_for_a_scalar_where_that_changes_nothing():
    proto = model(
        "float[n, 96] x, float gain", "_p = MatMul(x, w) \n y = Mul(_p, gain)", w=np.eye(96, dtype=np.float32)
    )
    x = weights(3, 96)
    assert_same(open_session(proto).run(None, {"x": x, "gain": np.float32([2])})[0], 2 * x)
    # ONNX Runtime would give this result one more axis.
    picking = model("float[n, 96] x, int64 row", "_p = MatMul(x, w) \n y = Gather(_p, row)", w=weights(96, 96))
    with pytest.raises(InvalidArgument, match="'row'"):
        open_session(picking).run(None, {"x": x, "row": np.array([1])})


def test_a_shape_from_outside_a_part_keeps_its_length(capfd):
    body = """y = If(flag) <
        then_branch = yes () => (float[?, ?] a) { rows = Reshape(x, shape) \n a = MatMul(rows, w) },
        else_branch = no () => (float[?, ?] b) { b = Neg(x) }>"""
    proto = model("bool flag, float[n, 48] x, int64[2] shape", body, w=weights(96, 96) / 8)
    assert_right(open_session(proto), proto, n=4, flag=True, shape=[2, 96])
    assert "2 of 2 nodes, in 1 part" in logged(capfd)[0]


def test_an_initializer_in_the_options_takes_the_models_place():
    options, weight = options_with(), ort.OrtValue.ortvalue_from_numpy(np.eye(96, dtype=np.float32))
    options.add_initializer("w", weight)
    x = weights(3, 96)
    assert_same(open_session(layer(), options).run(None, {"x": x})[0], np.tanh(x))


def test_a_bound_output_may_have_an_inputs_memory():
    session, x = open_session(layer()), weights(300, 96)
    (expected,) = session.run(None, {"x": x})
    for y in (np.zeros_like(x), x):
        binding = session.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("threads", [1, 5])
def test_concurrent_runs_use_only_the_sessions_threads(threads):
    def own_threads():
        return [path.read_text() for path in Path("/proc/self/task").glob("*/comm")].count("pliant-worker\n")

    before = own_threads()
    session = open_session(layer(), options_with(threads))
    feeds = [{"x": weights(rows, 96) + rows} for rows in (1, 70, 300, 900)]
    expected = [session.run(None, feed)[0] for feed in feeds]
    with ThreadPoolExecutor(4) as pool:
        for number, (got,) in enumerate(pool.map(lambda feed: session.run(None, feed), feeds * 40)):
            np.testing.assert_array_equal(got, expected[number % 4])
        assert own_threads() <= before


def test_terminate_stops_a_run_inside_a_part():
    # Trillions of operations, on a megabyte.
    body = "_a = Unsqueeze(x, one) \n _d = Sub(_a, x) \n _s = Sin(_d) \n y = ReduceSum(_s)"
    session, run = open_session(model("float[n] x", body, one=[1]), small_parts="take"), ort.RunOptions()
    threading.Timer(0.1, setattr, (run, "terminate", True)).start()
    with pytest.raises(Fail, match="the run was cancelled"):
        session.run(None, {"x": np.ones(2**20, np.float32)}, run)
    assert session.run(None, {"x": np.ones(2, np.float32)})[0] == 0


@pytest.mark.parametrize("embeds", [0, 1])
def test_a_context_model_needs_no_compiler(embeds, tmp_path):
    (tmp_path / "made").mkdir()
    entries = {"ep_context_enable": 1, "ep_context_embed_mode": embeds}
    open_session(through_text(), options_with(**entries, ep_context_file_path=tmp_path / "made/m.onnx"))
    folder = (tmp_path / "made").rename(tmp_path / "moved")
    assert len(list(folder.glob("*.pliant"))) == (0 if embeds else 2)
    assert_right(open_session(folder / "m.onnx", **NO_COMPILER), through_text(), batch=3)

    proto = onnx.load(folder / "m.onnx")
    context = next(each for node in proto.graph.node for each in node.attribute if each.name == "ep_cache_context")
    context.s = context.s[:-64] if embeds else b"../elsewhere.pliant"
    onnx.save(proto, folder / "bad.onnx")
    with pytest.raises((Fail, InvalidGraph), match="cut short|damaged" if embeds else "outside the model's folder"):
        open_session(folder / "bad.onnx")


def write_context(proto, path, options=None):
    options = options or options_with()
    options.add_session_config_entry("ep.context_enable", "1")
    options.add_session_config_entry("ep.context_file_path", str(path))
    open_session(proto, options)
    return path


def test_a_context_model_never_drops_an_initializer_of_the_options(tmp_path):
    weight, x = ort.OrtValue.ortvalue_from_numpy(np.eye(96, dtype=np.float32)), weights(3, 96)

    def replacing():
        options = options_with()
        options.add_initializer("w", weight)
        return options

    with pytest.raises(Exception, match="replace 'w', which is compiled into"):
        open_session(write_context(layer(), tmp_path / "fixed.onnx"), replacing())
    session = open_session(write_context(layer(), tmp_path / "open.onnx", replacing()), replacing())
    assert_same(session.run(None, {"x": x})[0], np.tanh(x))


def test_a_context_model_has_branches_and_loops_inside_its_parts(tmp_path):
    body = """_p = MatMul(x, w)
        _chosen = If(flag) <
            then_branch = yes () => (float[batch, 96] a) { a = MatMul(_p, outer) },
            else_branch = no () => (float[batch, 96] b) { b = MatMul(_p, own) }>
        _looped = Loop(trips, "", _chosen) <body = trip (int64 i, bool go, float[batch, 96] h)
                                                   => (bool on, float[batch, 96] next) {
            on = Identity(go)
            inner = MatMul(h, w)
            next = Tanh(inner)
        }>
        _hash = com.microsoft.MurmurHash3(seed)
        _noise = Cast<to = 1>(_hash)
        _sign = Sign(_noise)
        y = Add(_looped, _sign)"""
    w = weights(96, 96) / 8
    proto = model("bool flag, float[batch, 96] x, int32[96] seed", body, w=w, outer=w.T, trips=2)
    otherwise = next(each.g for each in proto.graph.node[1].attribute if each.name == "else_branch")
    otherwise.initializer.append(onnx.numpy_helper.from_array(w[::-1], "own"))
    path = write_context(proto, tmp_path / "m.onnx")
    assert {"If", "Loop"}.isdisjoint(node.op_type for node in onnx.load(path).graph.node)
    for flag in (True, False):
        assert_right(open_session(path, **NO_COMPILER), proto, batch=3, flag=flag)


def test_a_hosted_session_writes_the_optimized_model(tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = path = str(tmp_path / "optimized.onnx")
    assert_right(pliant.InferenceSession(layer().SerializeToString(), options), layer(), batch=2)
    assert_right(reference_session(onnx.load(path)), layer(), batch=2)
    assert options.optimized_model_filepath == path


@pytest.mark.parametrize(
    ("ending", "words"), [("kill -9 $$", "Killed"), ("echo error: no luck >&2", "failed: no luck")]
)
def test_a_compiler_that_fails_is_a_status(ending, words, tmp_path):
    real = Path(pliant.ep.get_library_path()).parents[1] / "bin/pliant"
    (compiler := tmp_path / "compiler").write_text(
        f'#!/bin/sh\n[ $1 = provider-support ] && exec {real} "$@"\n{ending}\n'
    )
    compiler.chmod(0o700)
    with pytest.raises(Fail, match=words):
        open_session(layer(), compiler=str(compiler))


def test_the_library_stands_alone():
    def names(*command):
        return subprocess.run(
            [*command, pliant.ep.get_library_path()], capture_output=True, text=True, check=True
        ).stdout

    assert names("nm", "-Dj", "--defined-only").split() == ["CreateEpFactories", "ReleaseEpFactory"]
    assert not re.search("LLVM|MLIR|protobuf|python|onnxruntime", names("ldd"))
