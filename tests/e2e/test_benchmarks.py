"""The scripts in bench/: their arithmetic and their checks of answers, but no speed."""

from functools import partial

import numpy as np
import onnx
import pytest

import pliant
from bench import compare, engines, table
from bench.figures.lab import Figure
from bench.figures.matmul import Product
from bench.fingerprint import fingerprint
from bench.race import race
from bench.turns import EngineError
from onnx_text import model, weights
from small_models import PLIANT, build


def off_by_a_percent(model, threads):
    run = engines.onnxruntime(model, threads)
    return lambda feed: [output * 1.01 for output in run(feed)]


def stuck_on_its_first_answer(model, threads):
    run, answers = engines.onnxruntime(model, threads), []
    return lambda feed: answers.append(answers[0] if answers else run(feed)) or answers[0]


def missing(model, threads, message):
    raise ImportError(message)


@pytest.fixture
def mlp(tmp_path):
    """Stands in for the workload of that name."""
    proto = build("mlp (float[batch, 64] input) => (float[batch, 64] output) { output = Tanh(input) }")
    (tmp_path / "mlp.onnx").write_bytes(proto.SerializeToString())
    return tmp_path / "mlp.onnx"


def test_race_leaves_out_extras_that_fail(mlp):
    entrants = {
        "Pliant": engines.pliant,
        "ONNX Runtime": engines.onnxruntime,
        "IREE": partial(missing, message="not installed\nand more"),
        "torch.compile": off_by_a_percent,
    }
    notes = []
    rows = list(race(mlp, entrants, threads=1, turns=1, notes=notes))
    assert [(row.shape, list(row.times)) for row in rows] == [(s, ["Pliant", "ONNX Runtime"]) for s in [(1,), (256,)]]
    assert notes == [
        "IREE is left out on mlp: ImportError: not installed",
        "torch.compile is left out on mlp: its answer is wrong, with relative error 1.0e-02",
    ]


@pytest.mark.parametrize("engine", [off_by_a_percent, stuck_on_its_first_answer])
def test_race_stops_at_a_wrong_answer(mlp, engine):
    with pytest.raises(EngineError, match="Pliant fails on mlp: its answer is wrong"):
        next(race(mlp, {"Pliant": engine}, threads=1, turns=1, notes=[]))


def test_table_judges_each_row_by_its_fastest_peer():
    rows = [
        table.Row("a", (1, 9), 1, {"Pliant": [1, 2, 1], "X": [8, 16, 99], "Y": [9, 18, 9]}),
        table.Row("b", (4,), 2, {"Pliant": [0.002], "Y": [0.001]}),
    ]
    assert table.line(rows[1], ["Pliant", "X", "Y"], ["X", "Y"]) == "| b | 4 | 2 | 2 | - | 1 | 0.50x |"
    assert "geometric mean 2.00x, worst row 0.50x (b at (4,)" in table.summary(rows, ["X", "Y"])


@pytest.mark.parametrize(("value", "met"), [(91, False), (92, True), (101, False), (float("nan"), False)])
def test_figure_is_judged_by_both_bounds(value, met):
    assert Figure("share", value, "%", least=92, most=100).met == met


def test_transposed_product_is_the_one_that_is_counted():
    model = pliant.compile(Product("", m=3, k=5, n=7, batch=2, weights=False, transposed="b").model())
    random = np.random.default_rng(0)
    a, b = random.random((2, 3, 5), np.float32), random.random((2, 7, 5), np.float32)
    np.testing.assert_allclose(model.run({"a": a, "b": b})["y"], a @ b.mT, rtol=1e-5)


@pytest.mark.parametrize("target", ["cpu:x86-64-v3", "cpu:aarch64"])
def test_comparison_names_only_the_kernels_that_differ(target, tmp_path):
    matrix = weights(8, 16)

    def compiled(first="Relu", sign=1, factor=1.7):
        body = f"_a = {first}(x) \n _b = MatMul(_a, w) \n _c = Softmax(_b) \n y = Mul(_c, k)"
        onnx.save(model("float[n, 8] x", body, w=sign * matrix, k=np.float32(factor)), tmp_path / "m.onnx")
        return fingerprint(PLIANT, tmp_path / "m.onnx", target, "f32")

    original = compiled()
    assert target in compare.cpu_targets(PLIANT)
    assert list(compare.differences(original, compiled(sign=-1))) == ["weights changed: matmul_1"]
    # This one has more code and constants of its own, which move those of the others.
    assert list(compare.differences(original, compiled(first="Tanh"))) == [
        "code changed: map_0_0",
        "launches changed: map_0",
        "signatures changed: map_0",
    ]
    assert "code changed: reduce_2_0" in compare.differences(original, compiled(factor=1.9))
