"""The operators of `ai.onnx.ml` other than trees, text labels and ZipMap, against ONNX Runtime."""

import pickle

import numpy as np
import onnx
import pytest

import pliant
from classical_models import TRANSFORMS, assert_agrees, assert_same_output, for_all, graph_of, node, refusal, trees
from onnx_text import reference_session, weights
from small_models import cli

FEED = {"x": weights(40, 5)}
NAMES = ["pear", "Äpfel", 'a "fig"']


def test_scaling_and_selecting():
    x = np.float32([[-1, -2, -4], [0, 0, 0], [1, -3, 2], [np.nan, 1, 2], [-1, 0, -2]])
    feed = {"x": x, "d": x.astype(np.float64) / 3, "n": np.arange(-5, 25).reshape(5, 2, 3), "v": x[:, 1].copy()}
    nodes = [
        *(node("Scaler", name, scale=[2.0, 3.0, -1.0], offset=[0.5, 0.0, 1.0]) for name in "xd"),
        node("Scaler", "n", scale=[2.0], offset=[0.5]),
        node("Imputer", imputed_value_floats=[7.0], replaced_value_float=np.nan),
        node("Imputer", imputed_value_floats=[7.0, 8.0, 9.0]),
        node("Imputer", "n", imputed_value_int64s=[2**62 + 1], replaced_value_int64=-1),
        *(node("Normalizer", name, norm=norm) for norm in ("MAX", "L1", "L2") for name in "xv"),
        node("Binarizer", "v", threshold=0.0),
        *(node("ArrayFeatureExtractor", f"{name} chosen") for name in "xnv"),
        node("FeatureVectorizer", "n n", inputdimensions=[6, 7]),
    ]
    assert_agrees(graph_of(nodes, feed, chosen=[[2], [0]]), feed)


@pytest.mark.parametrize("opset", [2, 4])
def test_encoders(opset):
    feed = {"x": np.float32([1, np.nan, 5, -0.0, 1.5, -0.5, np.inf]), "n": np.arange(-3, 40) * 2**40}
    keys = np.random.default_rng(0).integers(0, 37, 29) * 2**40
    nodes = [
        node("LabelEncoder", keys_floats=[1.0, np.nan, 1.0, 0.0, np.inf], values_int64s=[3, 4, 5, 6, 7]),
        node("LabelEncoder", keys_floats=[5.0], values_floats=[2.0], default_float=9.0),
        node("LabelEncoder", "n", keys_int64s=keys, values_floats=weights(29)),
        node("LabelEncoder", "n", keys_int64s=keys[:16], values_int64s=keys[:16] + 1, default_int64=2**62 + 1),
        node("OneHotEncoder", cats_int64s=[1, 5, 0, 5]),
        node("OneHotEncoder", "n", cats_int64s=feed["n"], zeros=0),
    ]
    if opset == 4:
        tensors = {"keys_tensor": keys, "values_tensor": np.arange(29) / 3, "default_tensor": np.array([0.1])}
        nodes.append(node("LabelEncoder", "n", **tensors))
    proto = graph_of(nodes, feed, opset)
    proto.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "others"
    assert_agrees(proto, feed)


def linear(scores, **more):
    return {"coefficients": weights(scores, 5) / 9, "intercepts": weights(scores) / 9 + 0.4} | more


def test_linear_models():
    nodes = [node("LinearRegressor", **linear(n, targets=n, post_transform="LOGISTIC")) for n in (1, 3)]
    nodes += [node("LinearClassifier", **linear(3, classlabels_ints=[7, 5, 6], post_transform=t)) for t in TRANSFORMS]
    nodes += [node("LinearClassifier", **linear(1, classlabels_ints=[7, 5], post_transform=t)) for t in TRANSFORMS[:3]]
    nodes.append(node("LinearClassifier", **linear(2, classlabels_ints=[7, 5], multi_class=1)))
    assert_agrees(graph_of(nodes, FEED), FEED, (1, 40))


def machine(counts, kernel="RBF", calibrated=False, **more):
    classes, pairs = len(counts), len(counts) * (len(counts) - 1) // 2
    attributes = {
        "classlabels_ints": range(9, 9 - classes, -1),
        "vectors_per_class": counts,
        "support_vectors": weights(sum(counts), 5),
        "coefficients": weights(classes - 1, sum(counts)),
        "rho": weights(pairs) / 9,
        "kernel_type": kernel,
        "kernel_params": [0.2, 0.5, 3.0],
    }
    if calibrated:
        attributes |= {"prob_a": -1 - abs(weights(pairs)), "prob_b": weights(pairs) / 5}
    return node("SVMClassifier", **attributes | more)


def test_support_vector_machines():
    regressor = {"kernel_params": [0.2, 0.5, 2.0], "rho": [0.1]}
    supported = regressor | {"support_vectors": weights(7, 5), "coefficients": weights(7), "n_supports": 7}
    nodes = [
        machine([3, 2], "LINEAR"),
        machine([3, 2], "SIGMOID", post_transform="SOFTMAX"),
        machine([3, 2], calibrated=True),
        machine([3, 1, 19, 4], "POLY"),
        machine([3, 1, 19, 4], calibrated=True),
        machine([0, 0], coefficients=weights(2, 5), support_vectors=None, vectors_per_class=None),
        node("SVMRegressor", **supported, kernel_type="POLY"),
        node("SVMRegressor", **supported, kernel_type="RBF", one_class=1),
        node("SVMRegressor", **regressor, coefficients=weights(5)),
    ]
    assert_agrees(graph_of(nodes, FEED), FEED, (1, 40))


def labelled():
    nodes = [
        node("LinearClassifier", "x", "_label _scores", **linear(3, classlabels_strings=NAMES)),
        node("Cast", "_label", "label", to=onnx.TensorProto.STRING),
        node("ZipMap", "_scores", "by_name", classlabels_strings=NAMES),
        node("ZipMap", "_scores", "by_number", classlabels_int64s=[7, -2, 2**40]),
        node("TreeEnsembleClassifier", **trees("class", for_all(3)), classlabels_strings=["x", "pear", ""]),
        node("ArgMax", "x", "_best", axis=1),
        node("ArrayFeatureExtractor", "classes _best", "_picked"),
        node("Reshape", "_picked flat", "picked"),
        node("LabelEncoder", "_best", keys_int64s=[0, 3], values_strings=["none", "three"], default_string="other"),
        node("CategoryMapper", "_best", cats_int64s=[1, 2, 1], cats_strings=NAMES),
        node("CategoryMapper", "_label", cats_int64s=[8, 9], cats_strings=NAMES[1:]),
        node("OneHotEncoder", "_label", cats_strings=NAMES[::-1]),
    ]
    return graph_of(nodes, FEED, classes=np.array(list("abcde"), object), flat=[-1])


def test_text_and_dictionaries_survive_saving(tmp_path):
    reference = reference_session(labelled())
    assert_agrees(labelled(), FEED, (1, 40)).save(path := tmp_path / "m.pliant")
    session = pliant.InferenceSession(path)
    expected = reference.run(None, FEED)
    for outputs in (session.run(None, FEED), pickle.loads(pickle.dumps(pliant.load(path))).run(FEED).values()):
        for got, wanted in zip(outputs, expected, strict=True):
            assert_same_output(got, wanted)
    assert [port.type for port in session.get_outputs()] == [port.type for port in reference.get_outputs()]
    assert_same_output(session.run(["by_name"], FEED)[0], expected[1])

    np.save(tmp_path / "x.npy", FEED["x"])
    cli("run", path, f"--input=x={tmp_path / 'x.npy'}", "-o", tmp_path / "y.npz")
    plain, (label, by_name, *_) = np.load(tmp_path / "y.npz"), session.model.inspect()["outputs"]
    assert [label["labels"][position] for position in plain["label"]] == expected[0].tolist()
    assert by_name["keys"] == NAMES
    assert_same_output(plain["by_name"], np.float32([[row[name] for name in NAMES] for row in expected[1]]))
    assert_same_output(session.run_with_ort_values(["by_name"], FEED)[0].numpy(), plain["by_name"])


def test_a_newer_opset_is_refused():
    assert "uses opset 6, and the newest that Pliant knows is 5" in refusal([node("Normalizer")], FEED, opset=6)


def test_the_first_label_encoder():
    feed = {"n": np.array([0, 2, 3, -1])}
    assert_agrees(graph_of([node("LabelEncoder", "n", classes_strings=NAMES)], feed, opset=1), feed)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (node("Scaler", scale=[1.0, 2.0]), "'scale' has 2 entries, but the input has 5 features"),
        (node("Binarizer", "nans"), "it takes no NaNs, and its input has 2"),
        (node("ArrayFeatureExtractor", "x negative"), "out of range"),
        (node("OneHotEncoder", cats_int64s=[0], zeros=0), "no unknown categories"),
        (node("LabelEncoder", keys_floats=[1.0, 2.0], values_int64s=[1]), "has 2 keys, but 1 values"),
        (node("FeatureVectorizer", inputdimensions=[1, 2]), "has 2 entries, but the number of inputs is 1"),
        (node("ZipMap", classlabels_int64s=[1, 2]), "its matrix of scores has shape"),
        (node("LinearRegressor", coefficients=[1.0] * 4), "fitted on 4 features, but its input has 5"),
        (node("LinearRegressor", coefficients=[1.0] * 5, targets=2), "do not make 2 equal rows"),
        (node("LinearClassifier", **linear(3, classlabels_ints=[1])), "fitted on 15 features"),
        (node("LinearClassifier", **linear(3)), "has no class labels"),
        (machine([3, 2], rho=[1.0, 2.0]), "the number of pairs of classes is 1"),
        (machine([3, 2], vectors_per_class=[9, -4]), "the impossible count -4"),
        (machine([3, 2], vectors_per_class=[3, 3]), "'coefficients' has 5 entries"),
        (machine([3, 2], prob_a=[1.0]), "lacks its attribute 'prob_b'"),
        (node("Equal", "names names"), "computes with strings"),
        (node("Cast", "names", to=onnx.TensorProto.INT64), "computes with strings"),
        (node("Gather", "x names"), "computes with strings"),
        (node("Neg", "_zipped"), "only as the last step"),
    ],
    ids=lambda each: getattr(each, "op_type", ""),
)
def test_bad_nodes_are_named(bad, cause):
    bad.name = "bad"
    zipped = node("ZipMap", "x", "_zipped", classlabels_int64s=range(5))
    constants = {"names": np.array(NAMES, object), "negative": [-1, 0], "nans": np.float32([np.nan] * 2)}
    message = refusal([zipped, bad], FEED, **constants)
    assert f"{bad.op_type} (node 'bad')" in message
    assert cause in message
