"""Models that between them use all that a host program can do, each with feeds that take its different paths."""

import numpy as np

from onnx_text import model, random_feed, sizes, weights

NESTED_LOOPS = """
    grown, sums = Loop(trips, yes, x) <body = outer (int64 i, bool go, float[?, 3] state) => (on, next, sum) {
        inner = Loop(i, go, x) <body = inner (int64 j, bool more, float[?, 3] part) => (again, doubled) {
            again = Less(j, two)
            doubled = Add(part, x)
        }>
        on = Identity(go)
        next = Concat<axis = 0>(state, inner)
        sum = ReduceSum<keepdims = 0>(next)
    }>
"""
SWAPPING_LOOP = """
    p, q, _unread = Loop(trips, yes, x, y, x) <body = b (int64 i, bool go, float[?] a, float[?] c, float[?] d)
        => (on, c2, a2, d2) {
        on = Identity(go)
        c2 = Identity(c)
        a2 = Identity(a)
        d2 = Identity(d)
    }>
"""
BRANCHES = """
    y, _unread = If(flag) <
        then_branch = a () => (longer, one) { longer = Concat<axis = 0>(x, x) one = Neg(x) },
        else_branch = b () => (fixed, other) { fixed = Identity(w) other = Abs(w) }
    >
    z = Relu(y)
    same = Identity(x)
"""
DATA_SIZES = """
    _positive = Greater(x, zero)
    where = NonZero(_positive)
    cut = Slice(x, start, end)
    picked = Gather(x, start)
"""
NETWORK = """
    _convolved = Conv<pads = [1, 1, 1, 1]>(x, filter)
    _active = Relu(_convolved)
    _pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(_active)
    _thin = Conv<group = 16, pads = [1, 1, 1, 1]>(_pooled, depthwise)
    _flat = Reshape(_thin, rows)
    _tokens = Transpose<perm = [0, 2, 1]>(_flat)
    _queries = MatMul(_tokens, w)
    _keys = Transpose<perm = [0, 2, 1]>(_queries)
    _scores = MatMul(_queries, _keys)
    _shares = Softmax(_scores)
    _mixed = MatMul(_shares, _tokens)
    y = Erf(_mixed)
"""

# More launches than go into one function, with outputs and a branch among them.
LONG = "\n".join(
    [f"{'y' * (i % 100 == 99) or '_'}{i + 1} = MatMul({'y' * (i % 100 == 0) or '_'}{i}, turn)" for i in range(300)]
    + ["z = If(flag) <then_branch = a () => (q) { p = MatMul(y300, turn) q = MatMul(p, turn) },"]
    + ["              else_branch = b () => (r) { r = Neg(_250) }>"]
)

PROGRAMS = {
    "loops": (
        model("float[n, 3] x, int64 trips", NESTED_LOOPS, yes=True, two=2),
        sizes("n trips", (2, 0), (0, 2), (5, 6)),
    ),
    "swap": (
        model("float[n] x, float[m] y, int64 trips", SWAPPING_LOOP, yes=True),
        sizes("n m trips", (2, 40, 0), (2, 40, 1), (30, 1, 4)),
    ),
    "branches": (model("float[n] x, bool flag", BRANCHES, w=weights(500)), sizes("n flag", (3, True), (0, False))),
    "data": (
        model("float[n] x, int32[1] start, int32[1] end", DATA_SIZES, zero=0.0),
        sizes("n start end", (9, [2], [-1]), (300, [-7], [3])),
    ),
    "network": (
        model(
            "float[n, 16, h, 20] x",
            NETWORK,
            filter=weights(16, 16, 3, 3) / 12,
            depthwise=weights(16, 1, 3, 3) / 3,
            rows=[0, 16, -1],
            w=weights(16, 70) / 16,
        ),
        sizes("n h", (1, 2), (3, 27)),
    ),
    "long": (
        model("float[n, 3] y0, bool flag", LONG, turn=np.roll(np.eye(3, dtype=np.float32), 1, 0)),
        sizes("n flag", (5, True), (1, False)),
    ),
    "nothing": (model("", "y = Identity(w)", w=np.zeros((0, 2), np.float32)), [{}]),
}


def program(name):
    """The model and its feeds."""
    proto, runs = PROGRAMS[name]
    return proto, [random_feed(proto, given) for given in runs]


def assert_same_bits(got, expected):
    assert [(each.dtype, each.shape, each.tobytes()) for each in got] == [
        (each.dtype, each.shape, each.tobytes()) for each in expected
    ]
