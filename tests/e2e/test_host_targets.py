"""The native host targets answer, fail and stop as the executor does."""

import json
import re

import numpy as np
import onnx
import pytest

import pliant
from host_programs import PROGRAMS, assert_same_bits, program
from onnx_text import assert_same, model, reference_session
from small_models import cli, fill, layers, layers_feed, lookup, lookup_feed, negate

native = pytest.mark.parametrize("host_target", ["llvm", "emitc"])


@native
@pytest.mark.parametrize("name", PROGRAMS)
def test_same_bits_as_the_executor(name, host_target, tmp_path):
    proto, feeds = program(name)
    pliant.compile(proto, host_target=host_target).save(tmp_path / "m.pliant")
    loaded, executor = pliant.load(tmp_path / "m.pliant", threads=2), pliant.compile(proto)
    assert loaded.inspect()["host_target"] == host_target
    assert loaded.inspect()["kernels"] == executor.inspect()["kernels"]
    for feed in feeds:
        assert_same_bits(loaded.run(feed).values(), executor.run(feed).values())
        for got, expected in zip(loaded.run(feed).values(), reference_session(proto).run(None, feed), strict=True):
            assert_same(got, expected)


def failure(compiled, feed):
    with pytest.raises(pliant.Error) as caught:
        compiled.run(feed)
    return caught.type, str(caught.value)


@native
@pytest.mark.parametrize(
    ("proto", "bad", "good"),
    [
        (lookup(), {**lookup_feed(), "ids": np.full((2, 3), 10)}, lookup_feed()),
        (fill(), {"sizes": np.int64([2, -3])}, {"sizes": np.int64([2, 3])}),
        (fill(), {"sizes": np.int64([2**40, 2**40])}, {"sizes": np.int64([0, 3])}),
        (fill(), {"sizes": np.int64([2**28, 2**28])}, {"sizes": np.int64([1, 1])}),
        (
            model("float[n] x, float[m] y", "z = Add(x, y)"),
            {"x": np.ones(2, np.float32), "y": np.ones(3, np.float32)},
            {"x": np.ones(1, np.float32), "y": np.ones(3, np.float32)},
        ),
    ],
    ids=["index", "negative", "overflow", "memory", "check"],
)
def test_same_failure_as_the_executor(proto, bad, good, host_target):
    compiled, executor = pliant.compile(proto, host_target=host_target), pliant.compile(proto)
    assert failure(compiled, bad) == failure(executor, bad)
    assert_same_bits(compiled.run(good).values(), executor.run(good).values())


@native
def test_limits_end_a_loop(host_target, tmp_path):
    proto, (feed, *_) = program("loops")
    pliant.compile(proto, host_target=host_target).save(tmp_path / "m.pliant")
    loaded = pliant.load(tmp_path / "m.pliant", memory_limit=1 << 16)
    with pytest.raises(pliant.LimitError, match="memory limit"):
        loaded.run({**feed, "trips": np.int64(2**40)})
    proto, (feed, *_) = program("swap")
    with pytest.raises(pliant.LimitError, match="timeout"):
        pliant.compile(proto, host_target=host_target).run({**feed, "trips": np.int64(2**40)}, timeout=0.02)


@native
def test_random_numbers_differ_between_runs(host_target):
    compiled = pliant.compile(model("float[n] x", "y = RandomUniformLike(x)"), host_target=host_target)
    first, second = (compiled.run({"x": np.zeros(64, np.float32)})["y"] for _ in range(2))
    assert np.mean(first != second) > 0.9


@native
def test_profile_and_verify_see_each_kernel(host_target, tmp_path):
    compiled = pliant.compile(layers(), host_target=host_target)
    assert [seconds > 0 for seconds in compiled.profile(layers_feed(3))] == [True, True]
    compiled.save(tmp_path / "m.pliant")
    changed = layers()
    changed.graph.initializer[1].CopyFrom(onnx.numpy_helper.from_array(np.ones((256, 256), np.float32), "w1"))
    onnx.save(changed, tmp_path / "changed.onnx")
    report = cli("verify", tmp_path / "m.pliant", "--against", tmp_path / "changed.onnx", "--json", status=1)
    assert json.loads(report.stdout)["samples"][0]["kernel"]["nodes"] == ["second"]


@native
def test_the_executor_has_no_part_in_a_native_artifact(host_target, tmp_path):
    """The executor keeps the text of a check among its instructions, and native code in its library."""
    proto = model("float[n] x, float[m] y", "only_once = Add(x, y)")
    counts = []
    for each in ("executor", host_target):
        pliant.compile(proto, host_target=each).save(tmp_path / "m.pliant")
        contents = (tmp_path / "m.pliant").read_bytes()
        instructions = contents[int.from_bytes(contents[32:40], "little") :]
        counts.append(instructions.count(b"(node 'only_once')"))
    assert counts[0] > 0
    assert counts[1] == 0


def test_only_emitc_needs_a_c_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    for host_target in ("executor", "llvm"):
        assert pliant.compile(negate(), host_target=host_target).run({"x": np.ones(1, np.float32)})["y"] == -1
    with pytest.raises(pliant.CompileError, match=r"needs a C compiler.*'cc' was not found"):
        pliant.compile(negate(), host_target="emitc")
    onnx.save(negate(), tmp_path / "m.onnx")
    cli("compile", tmp_path / "m.onnx", "--host-target", "emitc", "--export", tmp_path / "c")
    assert list((tmp_path / "c").glob("*_host.c"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"c_compiler": "cc --no-such-flag"}, "no-such-flag"),
        ({"c_compiler": "cc; touch never"}, "was not found"),
        ({"target": "cpu:aarch64"}, "compiles for another architecture"),
    ],
)
def test_an_unfit_c_compiler_is_named(options, message):
    with pytest.raises(pliant.CompileError, match=re.escape(message)):
        pliant.compile(negate(), host_target="emitc", **options)


@native
def test_compiling_twice_gives_the_same_bytes(host_target, tmp_path):
    for name in "ab":
        pliant.compile(lookup(), host_target=host_target).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
