"""Bad data, models and artifacts each get the right error, with its cause, and leave the model usable."""

import re

import numpy as np
import pytest

import pliant
from small_models import TABLE, assert_lookup_right, build, fill, lookup, lookup_feed

GOOD = lookup_feed()


@pytest.fixture(scope="module")
def model():
    return pliant.compile(lookup(), dims={"seq": (1, 8)}, dim_names="promise")


@pytest.fixture(scope="module")
def artifact(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("artifact") / "lookup.pliant"
    model.save(path)
    return path


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"ids": GOOD["ids"]}, "input 'mask' is missing"),
        ({}, "inputs 'ids', 'mask' are missing"),
        (GOOD | {"extra": GOOD["ids"]}, "the model has no input 'extra'; it takes 'ids', 'mask'"),
        (GOOD | {0: GOOD["ids"]}, "0 is not an input's name"),
        ([GOOD["ids"], GOOD["mask"]], "must be a dict from names to arrays, not a list"),
        (GOOD | {"ids": GOOD["ids"].astype(np.int32)}, "input 'ids' has type int32, but the model needs int64"),
        (GOOD | {"mask": GOOD["mask"].tolist()}, "input 'mask' has type float64, but the model needs float32"),
        (GOOD | {"mask": GOOD["mask"].astype(np.complex64)}, "input 'mask' has type complex64"),
        (GOOD | {"mask": None}, "input 'mask' has type object"),
        (GOOD | {"ids": [[1], [1, 2]]}, "input 'ids' cannot be made an array"),
        (GOOD | {"ids": GOOD["ids"].ravel()}, "input 'ids' has shape [6], but the model needs [batch, seq]"),
        (
            GOOD | {"mask": lookup_feed(2, 5)["mask"]},
            "input 'mask' has shape [2, 5], but its dimension 'seq' is 3 in input 'ids'",
        ),
        (lookup_feed(2, 9), "input 'ids' has shape [2, 9], but its dimension 'seq' must be at most 8"),
        (lookup_feed(2, 0), "its dimension 'seq' must be at least 1"),
        (
            GOOD | {"ids": np.full((2, 3), 70000)},
            "index 70000 is out of range for an axis of size 10 in Gather (node 'embed')",
        ),
        (GOOD | {"ids": np.full((2, 3), len(TABLE))}, "index 10 is out of range"),
        (GOOD | {"ids": np.full((2, 3), -11)}, "is out of range for an axis of size 10"),
        (GOOD | {"ids": np.full((2, 3), -(2**63))}, "is out of range for an axis of size 10"),
    ],
)
def test_bad_data(model, feed, message):
    with pytest.raises(pliant.InputError, match=re.escape(message)):
        model.run(feed)
    assert_lookup_right(model.run(GOOD), GOOD)


def test_one_bad_index_among_many(artifact):
    model = pliant.load(artifact, threads=2)
    feed = lookup_feed(20_000, 8)
    for row in (0, 10_000, -1):
        ids = feed["ids"].copy()
        ids[row, 5] = 99
        with pytest.raises(pliant.InputError, match="index 99 is out of range"):
            model.run(feed | {"ids": ids})
    assert_lookup_right(model.run(feed), feed)


def test_sizes_that_do_not_broadcast():
    model = pliant.compile(build("add (float[m] a, float[n] b) => (float[k] y) { [sum] y = Add(a, b) }"))
    with pytest.raises(pliant.InputError, match="'sum'"):
        model.run({"a": np.ones(2, np.float32), "b": np.ones(3, np.float32)})
    assert model.run({"a": np.ones(1, np.float32), "b": np.ones(3, np.float32)})["y"].tolist() == [2, 2, 2]


def test_impossible_sizes():
    model = pliant.compile(fill())
    with pytest.raises(pliant.InputError):
        model.run({"sizes": np.array([-2, 3])})
    with pytest.raises(pliant.LimitError, match="overflows"):
        model.run({"sizes": np.array([2**40, 2**40])})
    with pytest.raises(pliant.LimitError, match="out of memory"):
        model.run({"sizes": np.array([2**25, 2**25])})
    assert model.run({"sizes": np.array([1, 2])})["y"].tolist() == [[7, 7]]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"", "is not a Pliant artifact: it is empty"),
        (lambda data: lookup().SerializeToString(), "is not a Pliant artifact"),
        (lambda data: data[:20], "is cut short"),
        (lambda data: data[:-1], "is cut short"),
        (lambda data: data + b"\0", "is damaged"),
        (lambda data: data[:100] + bytes([data[100] ^ 1]) + data[101:], "is damaged"),
        (lambda data: data[:8] + b"\x63" + data[9:], "needs a newer Pliant"),
    ],
)
def test_bad_artifact(artifact, tmp_path, spoil, message):
    path = tmp_path / "spoilt.pliant"
    path.write_bytes(spoil(artifact.read_bytes()))
    with pytest.raises(pliant.ArtifactError, match=f"spoilt.pliant {message}"):
        pliant.load(path)


def test_paths_that_are_not_files(model, tmp_path):
    with pytest.raises(pliant.ArtifactError, match="gone: No such file"):
        pliant.load(tmp_path / "gone")
    with pytest.raises(pliant.ArtifactError, match="it is a folder"):
        pliant.load(tmp_path)
    with pytest.raises(pliant.ArtifactError, match=r"cannot write .*gone/model"):
        model.save(tmp_path / "gone" / "model")
    with pytest.raises(pliant.CompileError, match=r"gone\.onnx"):
        pliant.compile(tmp_path / "gone.onnx")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("options", [{"threads": 0}, {"threads": 10**6}, {"memory_limit": -1}, {"max_cpu": "z80"}])
def test_senseless_load_options(artifact, options):
    with pytest.raises(pliant.UsageError, match=next(iter(options))):
        pliant.load(artifact, **options)


@pytest.mark.parametrize("size", [0, 1, 50, -30])
def test_cut_model(size):
    with pytest.raises(pliant.CompileError, match=r"model\.onnx"):
        pliant.compile(lookup().SerializeToString()[:size])


def test_something_that_is_no_model():
    with pytest.raises(pliant.CompileError, match="not a dict"):
        pliant.compile({})


def test_dead_compiler(tmp_path, monkeypatch):
    script = tmp_path / "compiler"
    script.write_text("#!/bin/sh\nkill -KILL $$\n")
    script.chmod(0o755)
    monkeypatch.setattr("pliant._compiler._COMPILER", script)
    with pytest.raises(pliant.InternalError, match="ended by a signal"):
        pliant.compile(lookup())
