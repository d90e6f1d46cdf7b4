"""Models that between them take each path of the offload, with their runs and the options that bound their sizes."""

from host_programs import BRANCHES, NETWORK
from onnx_text import model, sizes, weights

RESHAPE = "_active = Relu(x) \n _folded = Reshape(_active, shape) \n y = Softmax(_folded)"
# A sort is no engine's, and each side needs the other.
DIAMOND = """
    _before = Exp(x)
    _beside = Sin(x)
    _top, _places = TopK(_before, two)
    _both = Concat<axis = 1>(_top, _beside)
    y = Sqrt(_before)
    z = Neg(_both)
"""
SELECTION = (
    "_positive = Greater(x, zero) \n _where = NonZero(_positive) \n _picked = Gather(x, _where) \n y = Log(_picked)"
)
LOOP = """
    y = Loop(trips, yes, x) <body = b (int64 i, bool go, float[?, 3] state) => (on, next) {
        on = Identity(go)
        mixed = MatMul(state, turn)
        next = Tanh(mixed)
    }>
"""
MOVEMENT = """
    back = Slice(wide, last, before, first, minus)
    _padded = Pad(x, pads)
    sums = CumSum(_padded, one)
    _mask = Less(x, zero)
    _any = ReduceMax(_mask, first)
    either = Where(_any, x, zero)
    picked = GatherElements<axis = 1>(wide, at)
"""

OFFLOADED = {
    "reshape": (
        model("float[n, 6] x, int64[2] shape", RESHAPE),
        sizes("n shape", (2, [3, 4]), (5, [10, 3])),
        {"dims": {"n": (1, 8)}, "value_bounds": {"shape": (1, 12)}},
    ),
    "diamond": (model("float[n, 4] x", DIAMOND, two=[2]), sizes("n", (1,), (30,)), {"dims": {"n": (1, 4, 30)}}),
    "selection": (
        model("float[n] x", SELECTION, zero=0.0),
        sizes("n x", (2, [-1, -2]), (5, [1, -2, 3, 4, 0])),
        {"dims": {"n": (1, 9)}},
    ),
    "loop": (
        model("float[n, 3] x, int64 trips", LOOP, yes=True, turn=weights(3, 3)),
        sizes("n trips", (2, 0), (4, 3)),
        {"dims": {"n": (1, 4)}},
    ),
    "branches": (
        model("float[n] x, bool flag", BRANCHES, w=weights(500)),
        sizes("n flag", (3, True), (1, False)),
        {"dims": {"n": (1, 3)}},
    ),
    "movement": (
        model(
            "float[n, 3] x, float[4, 10] wide, int64[4, n] at",
            MOVEMENT,
            last=[-1],
            before=[-9],
            first=[0],
            minus=[-2],
            pads=[1, 0, 2, 1],
            one=1,
            zero=0.0,
        ),
        sizes("n", (1,), (6,)),
        {"dims": {"n": (1, 6)}},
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
        {"dims": {"n": (1, 3), "h": (2, 27)}, "place": {"thin": "cpu"}},
    ),
}
