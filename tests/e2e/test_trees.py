"""Ensembles of trees, against ONNX Runtime and on every target."""

import numpy as np
import onnx
import pytest

import pliant
from accelerators import TARGETS
from bench.deployed import build_export, run_export
from classical_models import (
    TRANSFORMS,
    assert_agrees,
    features,
    for_all,
    for_one,
    for_some,
    graph_of,
    node,
    refusal,
    stump,
    trees,
)
from host_programs import assert_same_bits
from onnx_text import assert_same
from small_models import cli

FEED = {"x": features(300)}
ROWS = (1, 7, 8, 45, 300)


def regressor(votes, targets, count=11, dtype=np.float32, **more):
    return node("TreeEnsembleRegressor", **trees("target", votes, count, dtype=dtype), n_targets=targets, **more)


def classifier(votes, classes, count=11, **more):
    return node("TreeEnsembleClassifier", **trees("class", votes, count), classlabels_int64s=classes, **more)


def mixture():
    """One of each layout of the leaves' values."""
    nodes = [regressor(for_one(1), 1), classifier(for_all(19), range(19)), classifier(for_one(3), [7, 5, 6])]
    return graph_of([*nodes, regressor(for_some(3), 4, aggregate_function="MIN")], FEED)


def test_regressors():
    nodes = [
        regressor(votes, 3, count, aggregate_function=function, base_values=[0.5, -1.0, 2.0])
        for function, votes, count in [
            ("SUM", for_some(2), 2),
            ("AVERAGE", for_all(3), 16),
            ("AVERAGE", for_one(3), 11),
            ("MIN", for_one(3), 11),
            ("MAX", for_some(3), 1),
        ]
    ]
    nodes += [regressor(for_all(2), 3, post_transform=each) for each in TRANSFORMS[1:]]
    nodes += [regressor(for_all(1), 1, post_transform=each) for each in ("LOGISTIC", "PROBIT")]
    assert_agrees(graph_of(nodes, FEED), FEED, ROWS)


def test_doubles_and_integers():
    feed = {"x": features(300, np.float64), "n": np.random.default_rng(0).integers(-3, 5, (300, 5))}
    counted = node("TreeEnsembleClassifier", "n", **trees("class", for_all(3)), classlabels_int64s=[0, 1, 2])
    nodes = [regressor(for_all(9), 9, dtype=np.float64), regressor(for_one(1), 1), counted]
    assert_agrees(graph_of(nodes, feed), feed, ROWS)


def test_a_double_threshold_on_floats_is_exact():
    modes = ["BRANCH_LEQ", "BRANCH_GTE", "BRANCH_EQ"]
    nodes = [
        node(
            "TreeEnsembleRegressor",
            **stump(nodes_modes=[mode, "LEAF", "LEAF"], nodes_values=None, nodes_values_as_tensor=np.full(3, 0.1)),
        )
        for mode in modes
    ]
    x = np.array([[np.nextafter(np.float32(0.1), np.float32(0))], [0.1]], np.float32)
    outputs = pliant.compile(graph_of(nodes, {"x": x})).run({"x": x})
    assert [y.ravel().tolist() for y in outputs.values()] == [[1, 2], [2, 1], [2, 2]]


def test_classifiers():
    def second(generator, _):
        return {1: generator.random() / 6}

    def coin(generator, _):
        return {0: generator.integers(2) / 10}

    nodes = [
        classifier(coin, [4, 9], 10),  # Its sums round to either side of a half.
        classifier(lambda generator, _: {generator.integers(3): 0.25}, [3, 2, 1], 4),  # Its classes tie.
        classifier(lambda generator, _: {generator.integers(3): -1.0}, [3, 2, 1, 0], 2),
        classifier(for_one(3), [3, 2, 1], base_values=[0.1, 0.2, -0.3], post_transform="SOFTMAX"),
        classifier(for_all(1), [4, 9], post_transform="LOGISTIC"),
        classifier(for_one(1), [4, 9], base_values=[0.3], post_transform="LOGISTIC"),
        classifier(for_one(1), [4, 9], post_transform="SOFTMAX"),
        classifier(for_one(1), [4, 9], base_values=[0.3, 0.6]),
        classifier(second, [4, 9]),
        classifier(for_one(2), [0, 1], post_transform="SOFTMAX"),
        classifier(for_one(2), [0, 1], base_values=[0.3, 0.6]),
        classifier(lambda generator, _: {generator.integers(2): generator.normal()}, [0, 1], 2),
    ]
    assert_agrees(graph_of(nodes, FEED), FEED, (1, 300))


def test_a_chain_of_categories_and_a_lone_leaf():
    members = [3.0, -1.0, 2.0, 3.0, 0.0]
    chain = stump(
        nodes_treeids=[0] * 7,
        nodes_nodeids=range(7),
        nodes_featureids=[1] * 7,
        nodes_modes=["BRANCH_EQ"] * 5 + ["LEAF"] * 2,
        nodes_values=[*members, 0.0, 0.0],
        nodes_truenodeids=[6] * 5 + [0, 0],
        nodes_falsenodeids=[1, 2, 3, 4, 5, 0, 0],
        nodes_missing_value_tracks_true=[0, 0, 1, 0, 0, 0, 0],
        target_nodeids=[5, 6],
    )
    leaf = node("TreeEnsembleRegressor", **trees("target", for_all(2), 1, depth=0), n_targets=2)
    got, constant = pliant.compile(graph_of([node("TreeEnsembleRegressor", **chain), leaf], FEED)).run(FEED).values()
    tested = FEED["x"][:, 1:2]
    np.testing.assert_array_equal(got, np.where(np.isin(tested, members) | np.isnan(tested), 2, 1))
    weights = next(each.floats for each in leaf.attribute if each.name == "target_weights")
    np.testing.assert_array_equal(constant, np.tile(np.float32(weights), (300, 1)))


def by_positions(dtype=np.float32, **changes):
    """A TreeEnsemble: a tree that tests for membership twice, and one that is only a leaf."""
    attributes = {
        "nodes_featureids": [0, 1, 2, 0],
        "nodes_modes": np.uint8([6, 1, 6, 0]),
        "nodes_splits": np.array([0, 0.1, 0, 0], dtype),
        "membership_values": np.array([1, -1, 3, np.nan, 0, np.nan], dtype),
        "nodes_truenodeids": [1, 0, 2, 4],
        "nodes_trueleafs": [0, 1, 1, 1],
        "nodes_falsenodeids": [2, 1, 3, 4],
        "nodes_falseleafs": [0, 1, 1, 1],
        "nodes_missing_value_tracks_true": [0, 1, 0, 0],
        "leaf_targetids": [0, 1, 2, 0, 1],
        "leaf_weights": np.array([1, 2, 3, 4, 0.5], dtype),
        "tree_roots": [0, 3],
        "n_targets": 3,
    }
    return node("TreeEnsemble", **attributes | changes)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_ensemble_of_opset_5(dtype):
    feed = {"x": features(300, dtype)}
    feed["x"][:, ::2] = np.trunc(feed["x"][:, ::2]).clip(-9, 9)  # ONNX Runtime tests a set for a feature's whole part.
    nodes = [by_positions(dtype, aggregate_function=each) for each in range(4)]
    assert_agrees(graph_of(nodes, feed, opset=5), feed, (1, 300))


def test_its_transforms_are_the_specifications():
    """ONNX Runtime swaps these two, and skips them for a single target."""
    alone = {"leaf_targetids": [0] * 5, "n_targets": 1}
    nodes = [by_positions(), by_positions(post_transform=1), by_positions(post_transform=2, **alone)]
    plain, softmax, logistic = pliant.compile(graph_of(nodes, FEED, opset=5)).run(FEED).values()
    assert_same(softmax, np.exp(plain) / np.exp(plain).sum(1, keepdims=True))
    assert_same(logistic, 1 / (1 + np.exp(-plain.sum(1, keepdims=True))))


@pytest.fixture(scope="module")
def on_the_cpu():
    return assert_agrees(mixture(), FEED, ROWS)


def test_the_bits_depend_on_neither_threads_nor_batch(on_the_cpu, tmp_path):
    on_the_cpu.save(tmp_path / "m.pliant")
    many = {"x": np.tile(FEED["x"], (9, 1))}
    one, three = (pliant.load(tmp_path / "m.pliant", threads).run(many).values() for threads in (1, 3))
    assert_same_bits(one, three)
    assert_same_bits(on_the_cpu.run({"x": FEED["x"][:3]}).values(), [y[:3] for y in one])
    assert [y.shape[0] for y in on_the_cpu.run({"x": FEED["x"][:0]}).values()] == [0] * len(one)


@pytest.mark.parametrize(
    "options",
    [{"host_target": "llvm", "target": "cpu:x86-64-v3"}, {"offload": "onnxruntime"}, *({"target": t} for t in TARGETS)],
    ids=str,
)
def test_other_targets(options, on_the_cpu):
    assert_same_bits(pliant.compile(mixture(), **options).run(FEED).values(), on_the_cpu.run(FEED).values())


def test_an_export_and_the_interpreter(on_the_cpu, tmp_path):
    compiled = pliant.compile(mixture(), host_target="emitc", export=tmp_path / "net")
    answer = run_export([build_export(tmp_path / "net")], tmp_path / "net", compiled.inspect(), FEED)
    assert_same_bits(answer.outputs, on_the_cpu.run(FEED).values())
    onnx.save(mixture(), tmp_path / "m.onnx")
    on_the_cpu.save(tmp_path / "m.pliant")
    np.save(tmp_path / "x.npy", FEED["x"])
    cli("verify", tmp_path / "m.pliant", "--against", tmp_path / "m.onnx", f"--input=x={tmp_path / 'x.npy'}")


def test_a_timeout_stops_a_walk_down_a_deep_tree():
    depth = 50_000
    ladder = stump(
        nodes_treeids=[0] * (depth + 1),
        nodes_nodeids=range(depth + 1),
        nodes_featureids=[0] * (depth + 1),
        nodes_modes=["BRANCH_LEQ"] * depth + ["LEAF"],
        nodes_values=[0.0] * (depth + 1),
        nodes_truenodeids=[depth] * (depth + 1),
        nodes_falsenodeids=range(1, depth + 2),
        target_nodeids=[depth] * 2,
    )
    many = {"x": np.ones((1 << 23, 1), np.float32)}
    compiled = pliant.compile(graph_of([node("TreeEnsembleRegressor", **ladder)], many))
    with pytest.raises(pliant.LimitError, match="timeout"):
        compiled.run(many, timeout=0.1)
    assert compiled.run({"x": many["x"][:20]})["TreeEnsembleRegressor0"].tolist() == [[3]] * 20


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "a cycle: node 0 of tree 0 leads back to node 0 of tree 0"),
        ({"nodes_modes": ["BRANCH_EQ", "BRANCH_EQ", "LEAF"]}, "a cycle: node 1 of tree 0 leads back to node 0"),
        ({"nodes_falsenodeids": [3, 0, 0]}, "'nodes_falsenodeids' names node 3 of tree 0, which does not exist"),
        ({"nodes_nodeids": [0, 1, 1]}, "lists node 1 of tree 0 twice"),
        ({"nodes_featureids": [5, 0, 0]}, "its trees test feature 5, but its input has 5 features"),
        ({"nodes_featureids": [-1, 0, 0]}, "node 0 of tree 0 tests the impossible feature -1"),
        ({"nodes_values": [0.0]}, "'nodes_values' has 1 entries, but the number of nodes is 3"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "the unknown mode 'BRANCH'"),
        ({"target_weights": [1.0]}, "'target_weights' has 1 entries, but the number of weights is 2"),
        ({"target_ids": [0, 1]}, "node 2 of tree 0 has a weight for class or target 1, but there are 1"),
        ({"target_treeids": [0, 1]}, "'target_nodeids' names node 2 of tree 1"),
        ({"base_values": [1.0, 2.0]}, "'base_values' has 2 entries"),
        ({"n_targets": 2**30}, "Pliant takes at most"),
    ],
)
def test_bad_trees_are_refused(changes, cause):
    message = refusal([node("TreeEnsembleRegressor", **stump(**changes), name="bad")], FEED)
    assert message.startswith("ai.onnx.ml.TreeEnsembleRegressor (node 'bad'): ")
    assert cause in message


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"nodes_trueleafs": [0, 0, 1, 1]}, "a cycle: node 1 leads back to node 0"),
        ({"nodes_truenodeids": [1, 5, 2, 4]}, "names leaf 5, but there are 5"),
        ({"tree_roots": [-1]}, "names node -1"),
        ({"membership_values": np.float32([1, np.nan])}, "has no set for node 2"),
        ({"nodes_modes": np.uint8([7, 1, 6, 0])}, "numbers from 0 to 6"),
        ({"aggregate_function": 4}, "from 0 to 3, not 4"),
    ],
)
def test_bad_ensembles_are_refused(changes, cause):
    assert cause in refusal([by_positions(**changes)], FEED, opset=5)
