"""`pliant verify`."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import pliant
from onnx_text import model, weights
from small_models import cli, lookup, lookup_feed

FEED = lookup_feed()


def chain(middle):
    body = "_first = MatMul(x, w)\n_second = MatMul(_first, middle)\ny = MatMul(_second, w)"
    return model("float[n, 20] x", body, w=weights(20, 20), middle=middle)


def report(*arguments, status=0):
    return json.loads(cli("verify", *arguments, "--json", status=status).stdout)


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(lookup(), "lookup.onnx")
    Path("data").mkdir()


def test_a_source_is_tried_at_several_shapes_within_its_range():
    found = report("lookup.onnx", "--dim", "seq=2:40")
    assert found["ok"]
    assert {sample["inputs"]["ids"][1] for sample in found["samples"]} == {2, 3, 37, 40}
    assert {sample["status"] for sample in found["samples"]} == {"match"}


def test_the_first_kernel_that_differs_is_named():
    changed = weights(20, 20)
    changed[3, 4] += 0.1
    pliant.compile(chain(changed), dims={"n": (1, 50)}).save("shipped.pliant")
    onnx.save(chain(weights(20, 20)), "source.onnx")
    found = report("shipped.pliant", "--against", "source.onnx", status=1)
    assert (found["ok"], found["same_source"]) == (False, False)
    assert {(sample["kernel"]["number"], *sample["kernel"]["nodes"]) for sample in found["samples"]} == {(1, "second")}
    assert (
        "(nodes: second): element [0, 4]"
        in cli("verify", "shipped.pliant", "--against", "source.onnx", status=1).stdout
    )
    assert report("shipped.pliant", "--against", "source.onnx", "--rtol", "0.9")["ok"]


@pytest.mark.parametrize(
    ("shipped", "source"),
    [("Sqrt(x)", "Abs(x)"), ("Abs(x)", "Sqrt(x)"), ("Neg(x)", "Concat<axis = 0>(x, x)"), ("Neg(x)", "IsNaN(x)")],
)
def test_a_nan_or_another_shape_or_type_is_a_mismatch_at_any_tolerance(shipped, source):
    pliant.compile(model("float[n] x", f"y = {shipped}")).save("shipped.pliant")
    onnx.save(model("float[n] x", f"y = {source}"), "source.onnx")
    assert not report("shipped.pliant", "--against", "source.onnx", "--rtol", "1e9", status=1)["ok"]


def test_each_form_of_data():
    np.save("data/ids.npy", FEED["ids"].astype(">i8"))
    np.save("data/mask.npy", np.asfortranarray(FEED["mask"]))
    np.savez("data/a.npz", **lookup_feed(1, 4))
    np.savez_compressed("data/b.npz", **lookup_feed(3, 0))
    Path("data/test_data_set_0").mkdir()
    for name, array in zip(("input_0", "input_1", "output_0"), (*lookup_feed(5, 1).values(), weights(2)), strict=True):
        onnx.save_tensor(onnx.numpy_helper.from_array(array), f"data/test_data_set_0/{name}.pb")
    samples = report("lookup.onnx", "--inputs", "data")["samples"]
    assert [sample["inputs"]["mask"] for sample in samples] == [[2, 3], [1, 4], [3, 0], [5, 1]]
    cli(
        "run",
        "lookup.onnx",
        "--input",
        "ids=data/test_data_set_0/input_0.pb",
        "--input",
        "mask=data/a.npz",
        "--dim-names=promise",
        "-o",
        "o.npz",
        status=1,
    )
    cli("run", "lookup.onnx", "--input", "ids=data/a.npz", "--input", "mask=data/a.npz", "-o", "o.npz")
    np.testing.assert_array_equal(np.load("o.npz")["flipped"], [[0, -1, -2, -3]])


def test_narrow_types_in_files():
    onnx.save(model("bfloat16[n] x", "y = Exp(x)"), "narrow.onnx")
    np.save("data/x.npy", weights(50).astype(ml_dtypes.bfloat16))
    assert report("narrow.onnx", "--inputs", "data")["ok"]


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("notes.txt", b"", "holds no .npy, .npz or .pb file"),
        ("a.npz", b"PK\x03\x04 cut", "cannot read data/a.npz"),
        ("ids.pb", b"\xff\xff", "data/ids.pb is not an ONNX tensor"),
        ("ids.npy", b"1,2,3", "data/ids.npy is not a .npy file"),
    ],
)
def test_bad_data(name, contents, cause):
    Path("data", name).write_bytes(contents)
    assert cause in cli("verify", "lookup.onnx", "--inputs", "data", status=1).stderr


def test_nothing_compared_is_no_success():
    np.savez("data/a.npz", ids=FEED["ids"])
    assert "mask" in cli("verify", "lookup.onnx", "--inputs", "data", status=1).stderr
    onnx.save(model("float[n] x", "y = Reshape(x, shape)", shape=[9, 11]), "picky.onnx")
    assert "give real ones with --inputs" in cli("verify", "picky.onnx", status=1).stderr
    pliant.compile(lookup()).save("lookup.pliant")
    assert "--against" in cli("verify", "lookup.pliant", status=2).stderr


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[n] x", "a = RandomNormalLike(x)\nb = RandomUniformLike(a)"),
        ('float[1, n] x, float[1, m] y, float[1, "n + m + 1"] z', "_c = Concat<axis = 1>(x, y, one)\ns = Add(_c, z)"),
        ("float[1, 1, n] x", "y = MaxPool<kernel_shape = [400]>(x)"),
    ],
)
def test_made_up_inputs_suit_random_operators_sums_and_long_windows(inputs, body):
    onnx.save(model(inputs, body, one=[[1.0]]), "m.onnx")
    assert [sample["status"] for sample in report("m.onnx")["samples"]].count("match") >= 2
