"""Models of `ai.onnx.ml` nodes, random trees for them, and how to hold them against ONNX Runtime."""

import numpy as np
import onnx
from onnx import helper

import pliant
from onnx_text import assert_same, reference_session

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
FEATURES = 5
# Thresholds and features both come from these, so that they often tie.
LANDMARKS = [-np.inf, -2.5, -1, -0.0, 0.0, 1e-45, 0.1, 1, 2, 3, np.inf]


def node(kind, inputs="x", outputs=None, **attributes):
    """`inputs` and `outputs` are names with spaces between. Without `outputs`, `graph_of` makes some up."""
    domain = "" if onnx.defs.has(kind) else "ai.onnx.ml"
    for name, value in attributes.items():
        if isinstance(value, np.ndarray):
            is_tensor = name.endswith("tensor") or (kind == "TreeEnsemble" and value.dtype != np.int64)
            attributes[name] = onnx.numpy_helper.from_array(value) if is_tensor else value.ravel().tolist()
    return helper.make_node(kind, inputs.split(), (outputs or "").split(), domain=domain, **attributes)


def graph_of(nodes, feed, opset=3, **constants):
    """Its inputs are like those of `feed`, with any number of rows. Its outputs are the values not named `_...`."""
    for number, each in enumerate(nodes):
        each.name = each.name or f"{each.op_type}{number}"
        if not each.output:
            each.output.extend([each.name, f"{each.name}_scores"][: 1 + each.op_type.endswith("Classifier")])
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), ["rows", *x.shape[1:]])
        for name, x in feed.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for each in nodes for name in each.output if not name.startswith("_")]
    initializers = [onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", opset)]
    graph = helper.make_graph(nodes, "classical", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def assert_same_output(got, expected, what=""):
    if isinstance(expected, list):
        assert [list(row) for row in got] == [list(row) for row in expected], what
        got, expected = (np.array([list(row.values()) for row in rows]) for rows in (got, expected))
    assert_same(got, expected, what)


def assert_agrees(proto, feed, rows=(None,), **options):
    """Compiles once, and compares every output on so many of the first rows of `feed`, for each of `rows`."""
    compiled, reference = pliant.compile(proto, **options), reference_session(proto)
    for count in rows:
        some = {name: x[:count] for name, x in feed.items()}
        for (name, got), expected in zip(compiled.run(some).items(), reference.run(None, some), strict=True):
            assert_same_output(got, expected, f"'{name}' at {count} rows")
    return compiled


def features(rows, dtype=np.float32):
    """Landmarks, their neighbours and NaNs."""
    landmarks = np.array(LANDMARKS, dtype)
    pool = [landmarks, landmarks, np.nextafter(landmarks, dtype(9)), np.nextafter(landmarks, dtype(-9)), [np.nan] * 3]
    return np.random.default_rng(1).choice(np.concatenate(pool), (rows, FEATURES)).astype(dtype)


def trees(prefix, votes, count=11, depth=5, seed=0, dtype=np.float32):
    """The attributes for random trees of every mode. `votes(generator, tree)` gives a leaf's weight for each target."""
    generator, nodes, weights = np.random.default_rng(seed), [], []

    def grow(tree, levels):
        own = {"treeids": tree, "nodeids": (number := len(nodes)), "featureids": generator.integers(FEATURES)}
        own |= {"modes": "LEAF", "values": generator.choice(LANDMARKS[1:]), "truenodeids": 0, "falsenodeids": 0}
        nodes.append(own | {"missing_value_tracks_true": generator.integers(2)})
        if levels and generator.random() < 0.85:
            nodes[number]["modes"] = str(generator.choice(MODES))
            nodes[number] |= {"falsenodeids": grow(tree, levels - 1), "truenodeids": grow(tree, levels - 1)}
        else:
            weights.extend(
                {"treeids": tree, "nodeids": number, "ids": target, "weights": weight}
                for target, weight in votes(generator, tree).items()
            )
        return number

    for tree in range(count):
        grow(tree, depth)
    attributes = {f"nodes_{key}": [each[key] for each in nodes] for key in nodes[0]}
    attributes |= {f"{prefix}_{key}": [each[key] for each in weights] for key in weights[0]}
    for name in ("nodes_values", f"{prefix}_weights"):
        numbers = np.array(attributes.pop(name), dtype)
        attributes[name + "_as_tensor" * (dtype == np.float64)] = numbers
    return attributes


def for_all(targets):
    return lambda generator, _: dict(enumerate(generator.random(targets) / 11))


def for_one(targets):
    """As boosting votes: each tree for one target."""
    return lambda generator, tree: {tree % targets: generator.normal()}


def for_some(targets):
    return lambda generator, _: {int(each): generator.normal() for each in generator.choice(targets, 2)}


def stump(**changes):
    """A regressor's attributes: 1 where the first feature is at most 0, and otherwise 2."""
    return {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [0.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [1.0, 2.0],
        "n_targets": 1,
    } | changes


def refusal(nodes, feed, **keywords):
    try:
        pliant.compile(graph_of(nodes, feed, **keywords)).run(feed)
    except (pliant.CompileError, pliant.InputError) as error:
        return str(error)
    raise AssertionError("the model was not refused")
