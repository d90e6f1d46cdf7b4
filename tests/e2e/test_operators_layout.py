"""Operators that rearrange, pick or pad elements."""

import numpy as np
import pytest

import pliant
from onnx_text import assert_matches_reference, assert_same, model, sizes

HIGHEST, LOWEST = np.iinfo(np.int64).max, np.iinfo(np.int64).min


def test_rearranging():
    body = """
        turned = Transpose(x)
        moved = Transpose<perm = [1, 0, 2]>(x)
        flat = Flatten<axis = -1>(x)
        column = Flatten<axis = 3>(x)
        halved = Reshape(x, halves)
        raised = Unsqueeze(x, ends)
        lowered = Squeeze(raised, ends)
        joined = Concat<axis = 1>(x, lowered, x)
        tiled = Tile(x, repeats)
        grown = Expand(x, bigger)
        first, second, third = Split<axis = -1, num_outputs = 3>(joined)
        short, long = Split<axis = 2>(x, parts)
    """
    constants = {"halves": [0, 0, 2, 4], "ends": [-1, 0], "repeats": [2, 1, 3], "bigger": [2, 1, 1, 1], "parts": [1, 7]}
    runs = sizes("a b", (2, 3), (1, 1), (0, 2), (5, 0))
    assert_matches_reference(model("float[a, b, 8] x", body, **constants), runs)


def test_blocks_of_space_and_depth():
    body = """
        dcr = DepthToSpace<blocksize = 2>(x)
        crd = DepthToSpace<blocksize = 2, mode = "CRD">(x)
        back = SpaceToDepth<blocksize = 2>(crd)
    """
    assert_matches_reference(model("float[n, c, h, w] x", body), sizes("n c h w", (1, 4, 1, 1), (2, 12, 3, 5)))


def test_attribute_forms_of_old_opsets():
    body = """
        raised = Unsqueeze<axes = [0, 2]>(x)
        lowered = Squeeze<axes = [2]>(raised)
        cut = Slice<starts = [1], ends = [-1], axes = [1]>(x)
        left, right = Split<axis = 1, split = [1, 3]>(x)
        padded = Pad<pads = [1, 0, 0, 2], value = 1.5>(x)
        clipped = Clip<min = -0.5>(x)
        total = ReduceSum<axes = [1]>(x)
        shares = Softmax<axis = 1>(raised)
    """
    assert_matches_reference(model("float[n, 4] x", body, opset=9), sizes("n", [1], [5]))


def test_slices_with_constant_bounds():
    bounds = [(0, HIGHEST, 1), (1, -1, 1), (-3, HIGHEST, 2), (-1, LOWEST, -1), (7, 2, -2), (LOWEST, 3, 1), (4, 2, 1)]
    bounds += [(HIGHEST, -4, -3), (2, HIGHEST, HIGHEST), (-20, LOWEST, -1)]
    body = "\n".join(f"y{i} = Slice(x, start{i}, end{i}, axis, step{i})" for i in range(len(bounds)))
    constants = {
        f"{name}{i}": [v] for i, row in enumerate(bounds) for name, v in zip(("start", "end", "step"), row, strict=True)
    }
    assert_matches_reference(model("float[2, n] x", body, axis=[1], **constants), sizes("n", [0], [1], [3], [12]))


def test_slices_with_bounds_from_data():
    proto = model("float[n] x, int64[1] start, int64[1] end, int64[1] step", "y = Slice(x, start, end, , step)")
    runs = [
        {"n": n, "start": [start], "end": [end], "step": [step]}
        for n in (0, 7)
        for start, end in ((LOWEST, 100), (-2, LOWEST), (1, -1), (HIGHEST, 2))
        for step in (2, -1)
    ]
    compiled = assert_matches_reference(proto, runs)
    with pytest.raises(pliant.InputError, match="step along axis 0 is 0"):
        compiled.run({"x": np.ones(3, np.float32), "start": np.int64([0]), "end": np.int64([1]), "step": np.int64([0])})


def test_reshape_to_a_shape_from_data():
    proto = model("float[a, b] x, int64[3] shape", "y = Reshape(x, shape)")
    shapes = ([2, 2, 3], [0, -1, 2], [-1, 0, 1], [1, 1, -1])
    compiled = assert_matches_reference(proto, [{"a": 2, "b": 6, "shape": shape} for shape in shapes])
    for shape in ([5, 1, 1], [-1, -1, 1], [-2, -6, 1], [12, 1, 0], [5, -1, 1]):
        with pytest.raises(pliant.InputError, match=r"cannot reshape \[2, 6\] to"):
            compiled.run({"x": np.ones((2, 6), np.float32), "shape": np.int64(shape)})


def test_gathering():
    body = """
        rows = Gather(x, i)
        columns = Gather<axis = 1>(x, i)
        last = Gather<axis = -2>(x, minus_one)
        points = GatherND(x, i)
        _deep = Unsqueeze(i, minus_one_list)
        elements = GatherElements<axis = 1>(x, _deep)
        batched = GatherND<batch_dims = 1>(x, per_row)
    """
    proto = model("float[a, b, 3] x, int64[k, 2] i, int64[a, 1] per_row", body, minus_one=-1, minus_one_list=[-1])
    runs = sizes("a b i per_row", (3, 4, [[0, -1], [2, 1], [-3, 0]], [[3], [-4], [1]]), (1, 1, [[0, -1]], [[0]]))
    assert_matches_reference(proto, runs)


def test_a_known_index_is_checked():
    compiled = pliant.compile(model("float[n] x", "y = Gather(x, index)", index=-3))
    assert compiled.run({"x": np.float32([4, 5, 6])})["y"] == 4
    with pytest.raises(pliant.InputError, match=r"Gather \(node 'y'\): index -3 is out of range for axis 0 of \[2\]"):
        compiled.run({"x": np.float32([4, 5])})


def test_selecting_by_data():
    body = """
        _positive = Greater(x, zero)
        where = NonZero(_positive)
        rows = Compress<axis = 0>(x, keep)
        flat = Compress(x, keep)
        reversed = ReverseSequence<batch_axis = 0, time_axis = 1>(x, lengths)
    """
    proto = model("float[a, b, 2] x, bool[a] keep, int64[a] lengths", body, zero=0.0)
    runs = sizes("a b lengths", (4, 3, [3, 1, 2, 3]), (1, 1, [1]))
    assert_matches_reference(proto, [*runs, {"x": -np.ones((2, 1, 2)), "keep": [0, 0], "lengths": [1, 1]}])


def test_nonzero_of_nothing():
    compiled = pliant.compile(model("float[a, b] x", "y = NonZero(x)"))
    assert_same(compiled.run({"x": np.ones((3, 0), np.float32)})["y"], np.zeros((2, 0), np.int64))


def test_padding():
    body = "\n".join(f'{mode} = Pad<mode = "{mode}">(x, pads)' for mode in ("constant", "edge", "reflect", "wrap"))
    body += "\nfilled = Pad(x, cut, fill, axes)"
    proto = model("float[a, b] x, int64[4] pads", body, cut=[-1, 2], fill=2.5, axes=[-1])
    runs = sizes("a b pads", (3, 4, [1, 2, 2, 0]), (1, 1, [0, 0, 0, 0]), (4, 5, [-1, 1, 1, -2]))
    compiled = assert_matches_reference(proto, runs)
    for pads in ([-3, 0, 0, 0], [HIGHEST, 0, HIGHEST, 0]):
        with pytest.raises(pliant.InputError, match=r"Pad \(node 'constant'\)"):
            compiled.run({"x": np.ones((2, 2), np.float32), "pads": np.int64(pads)})


def test_tensors_made_from_positions():
    body = """
        upper = Trilu(x)
        lower = Trilu<upper = 0>(x, k)
        eye = EyeLike<k = 1, dtype = 7>(x)
        whole = Range(k, limit, step)
        real = Range(half, top, stride)
        hot = OneHot<axis = 0>(whole, depth, values)
    """
    proto = model(
        "float[a, b] x, int64 k, int64 step, float top",
        body,
        limit=3,
        half=0.5,
        stride=0.75,
        depth=4,
        values=[2.0, 5.0],
    )
    runs = sizes("a b k step top", (3, 5, -6, 2, 4.0), (1, 1, 0, 1, 0.6), (4, 2, 9, -4, -1.0), (0, 2, 1, 1, 2.0))
    assert_matches_reference(proto, runs)
