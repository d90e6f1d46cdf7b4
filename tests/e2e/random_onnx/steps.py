"""What a random graph is made of. Each function proposes a few nodes, and gives the names of their results."""

import numpy as np
from onnx import TensorProto

from random_onnx.graph import UnfitError

SOME = range(1, 7)


def axes_of(g, x, least=1):
    return [axis - g.one_of(0, x.rank) for axis in g.random.sample(range(x.rank), g.random.randint(least, x.rank))]


def size_of(g, x, axis):
    return g.op("Gather", g.op("Shape", x), g.constant([axis]))


def computed_size(g):
    """A vector of one number, from a size that only a run can tell."""
    x = g.pick(ranks=SOME)
    size = size_of(g, x, g.axis(x))
    return (
        size
        if g.chance()
        else g.op(g.one_of("Add", "Sub", "Mul", "Div", "Mod", "Min"), size, g.constant([g.one_of(1, 2, 3)]))
    )


def reduced(g, kind, x, axes, keepdims=1):
    if g.opset >= (13 if kind == "ReduceSum" else 18):
        return g.op(kind, x, g.constant(axes), keepdims=keepdims)
    return g.op(kind, x, axes=axes, keepdims=keepdims)


def unary(g):
    x = g.pick("fffib")
    kinds = {
        "f": "Abs Neg Relu Sigmoid Tanh Erf Exp Log Sqrt Sin Cos Floor Ceil Round "
        "Sign Softplus Softsign Elu LeakyRelu HardSigmoid Reciprocal Atan",
        "i": "Abs Neg Sign",
        "b": "Not",
    }
    return g.op(g.one_of(*kinds[x.dtype.kind].split()), x)


def binary(g):
    x = g.pick()
    kind = g.one_of(
        *(
            "And Or Xor Equal" if x.dtype == bool else "Add Add Sub Mul Mul Div Mod Min Max Less Equal GreaterOrEqual"
        ).split()
    )
    if kind in ("Div", "Mod") and x.dtype.kind != "f":
        return g.op(kind, x, g.constant(g.one_of(2, 3, 7 if x.dtype.kind == "u" else -3), x.dtype))
    return g.op(kind, *g.random.sample([x, g.partner(x)], 2), **({"fmod": 1} if kind == "Mod" else {}))


def select(g):
    x = g.pick("fi")
    if g.chance(0.3):
        return g.op("Clip", x, g.constant(-1, x.dtype), g.constant(g.one_of(0, 1, 6), x.dtype))
    return g.op("Where", g.partner(x, bool), *g.random.sample([x, g.partner(x)], 2))


def cast(g):
    x = g.pick()
    types = ["FLOAT", "FLOAT", "DOUBLE", "INT64", "INT32", "BOOL", *(["UINT8"] if x.dtype.kind != "f" else [])]
    return g.op("Cast", x, to=getattr(TensorProto, g.one_of(*types)))


def reduce(g):
    x = g.pick("fi", SOME)
    kind = g.one_of(
        "Sum", "Sum", "Max", "Min", *(["Mean", "L1", "L2", "SumSquare", "LogSumExp"] if x.dtype.kind == "f" else [])
    )
    axes = axes_of(g, x)
    if kind == "Mean" and any(0 in x.shape[axis] for axis in axes):
        raise UnfitError  # ONNX leaves it undefined.
    return reduced(g, f"Reduce{kind}", x, axes, g.one_of(0, 1))


def along_axis(g):
    x = g.pick("fi", SOME)
    axis = g.axis(x)
    match g.one_of("Softmax", "LogSoftmax", "ArgMax", "ArgMin", "CumSum", "TopK"):
        case "CumSum":
            return g.op("CumSum", x, g.constant(axis), exclusive=g.one_of(0, 1), reverse=g.one_of(0, 1))
        case "TopK":
            count = g.op("Min", size_of(g, x, axis), g.constant([g.one_of(1, 3, 20)]))
            return g.op("TopK", x, count, outputs=2, axis=axis, largest=g.one_of(0, 1))
        case kind:
            if kind.startswith("Arg") and 0 in x.shape[axis]:
                raise UnfitError
            return g.op(kind, x, axis=axis)


def transpose(g):
    x = g.pick(ranks=range(2, 7))
    return g.op("Transpose", x, perm=g.random.sample(range(x.rank), x.rank))


def reshape(g):
    x = g.pick(ranks=SOME)
    match g.one_of("flatten", "unsqueeze", "squeeze", "constant", "sizes", "sizes"):
        case "flatten":
            return g.op("Flatten", x, axis=g.axis(x))
        case "unsqueeze":
            return g.op("Unsqueeze", x, g.constant([g.random.randint(-x.rank - 1, x.rank)]))
        case "squeeze":
            return g.op("Squeeze", x, g.constant([g.axis(x)]))
        case "constant":
            return g.op(
                "Reshape",
                x,
                g.constant([0] * g.random.randrange(x.rank) + g.one_of([-1], [-1, 2], [2, -1], [-1, 1, 4])),
            )
    sizes = [size_of(g, x, axis) for axis in g.random.sample(range(x.rank), x.rank)]
    if len(sizes) > 1 and g.chance():
        sizes.insert(g.one_of(0, len(sizes) - 2), g.op("Mul", sizes.pop(), sizes.pop()))
    # Beside a size of 0, ONNX leaves -1 undefined.
    if g.chance(0.3) and min(map(min, x.shape)) > 0:
        sizes[g.random.randrange(len(sizes))] = g.constant([-1])
    return g.op("Reshape", x, g.op("Concat", *sizes, axis=0), **({"allowzero": g.one_of(0, 1)} if g.opset > 13 else {}))


def slice_(g):
    x = g.pick(ranks=SOME)
    start, end = (
        computed_size(g) if g.chance(0.25) else g.constant([g.one_of(*options)])
        for options in ([0, 0, 1, 2, -1, -2, 99], [-1, 1, 3, -99, 2**62, 2**62])
    )
    return g.op("Slice", x, start, end, g.constant([g.axis(x)]), g.constant([g.one_of(1, 1, 1, 2, 3, -1, -2)]))


def concat(g):
    x = g.pick(ranks=SOME)
    axis = g.axis(x) % x.rank

    def others(y):
        return y.shape[:axis] + y.shape[axis + 1 :]

    parts = [x]
    for _ in range(g.one_of(1, 1, 2)):
        fresh = [*x.shape[:axis], g.any_size(), *x.shape[axis + 1 :]]
        parts.append(
            g.weight(fresh, x.dtype)
            if g.chance()
            else g.pick(x.dtype.kind, [x.rank], lambda y: y.dtype == x.dtype and others(y) == others(x))
        )
    return g.op("Concat", *g.random.sample(parts, len(parts)), axis=axis)


def split(g):
    x = g.pick(ranks=SOME)
    axis = g.axis(x)
    size = size_of(g, x, axis)
    first = g.op("Div", size, g.constant([g.one_of(2, 3)]))
    return g.op("Split", x, g.op("Concat", first, g.op("Sub", size, first), axis=0), outputs=2, axis=axis)


def repeat(g):
    x = g.pick(ranks=range(1, 5))
    if g.chance():
        return g.op("Tile", x, g.constant([g.one_of(1, 1, 2, 3) for _ in x.shape]))
    return g.op(
        "Expand",
        x,
        g.op("Shape", g.partner(x))
        if g.chance()
        else g.op("Concat", computed_size(g), g.constant([1] * x.rank), axis=0),
    )


def pad(g):
    x = g.pick("fi", SOME)
    mode = g.one_of("constant", "constant", "edge", "reflect")
    if mode != "constant" and min(map(min, x.shape)) < (3 if mode == "reflect" else 1):
        raise UnfitError
    pads = [g.one_of(0, 0, 0, 1, 2, -1 if mode == "constant" and min(size) > 1 else 0) for size in x.shape * 2]
    return g.op("Pad", x, g.constant(pads), g.constant(g.one_of(0, 0, 3), x.dtype), mode=mode)


def index(g):
    x = g.pick(ranks=SOME)
    axis = g.axis(x)
    if 0 in x.shape[axis]:
        raise UnfitError
    kind = g.one_of("Gather", "Gather", "GatherElements", "ScatterElements")
    if kind == "Gather" and g.chance():
        return g.op(kind, x, g.constant(g.one_of(0, -1, [0], [-1, 0, 0])), axis=axis)
    raw = g.pick("i", range(3), lambda y: y.dtype == np.int64) if kind == "Gather" else g.input(x.shape, np.int64)
    indices = g.op("Mod", raw, g.op("Squeeze", size_of(g, x, axis), g.constant([0])))
    if kind == "ScatterElements":
        return g.op(kind, x, indices, g.weight(x.shape, x.dtype), axis=axis, reduction=g.one_of("add", "max"))
    return g.op(kind, x, indices, axis=axis)


def find(g):
    x = g.pick("fib", SOME)
    match g.one_of("NonZero", "Compress", "Unique"):
        case "NonZero":
            return g.op("NonZero", x)
        case "Compress":
            axis = g.axis(x)
            return g.op("Compress", x, g.input([x.shape[axis]], bool), axis=axis)
    return g.op("Unique", x, outputs=4, sorted=g.one_of(0, 1))


def create(g):
    match g.one_of("Shape", "Range", "ConstantOfShape", "Trilu"):
        case "Shape":
            return g.op(g.one_of("Shape", "Size"), g.pick())
        case "Range":
            return g.op(
                "Range",
                g.constant(g.one_of(0, 0, 1, 5)),
                g.op("Squeeze", computed_size(g), g.constant([0])),
                g.constant(g.one_of(1, 1, 2, -1)),
            )
        case "ConstantOfShape":
            return g.op("ConstantOfShape", g.op("Concat", computed_size(g), computed_size(g), axis=0))
    return g.op("Trilu", g.pick("fi", range(2, 7)), g.constant(g.one_of(0, 1, -1)), upper=g.one_of(0, 1))


def matmul(g):
    x = g.pick("fffi", SOME)
    batch = [g.one_of(size, size, 1) for size in x.shape[:-2]] if g.chance(0.3) else []
    if x.rank == 2 and g.chance(0.3):
        columns = g.any_size()
        return g.op(
            "Gemm",
            x,
            g.weight([columns, x.shape[1]], x.dtype),
            g.weight([columns], x.dtype),
            transB=1,
            alpha=g.one_of(1.0, 0.5),
        )
    if x.rank > 1 and g.chance(0.2):
        return g.op(
            "MatMul", *g.random.sample([x, g.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])], 2)
        )
    return g.op("MatMul", x, g.weight([*batch, x.shape[-1], g.any_size()], x.dtype))


def image_of(g):
    def fits(x):
        return x.dtype == np.float32 and len(set(x.shape[1])) == 1 and min(map(min, x.shape[1:])) > 0

    if g.chance(0.8) and any(value.rank in (3, 4) and fits(value) for value in g.values):
        return g.pick("f", (3, 4), fits)
    sides = [tuple(g.one_of(1, 2, 4, 5, 8, 11) for _ in g.sizes[0]) for _ in range(g.one_of(1, 2, 2))]
    return g.input([tuple(g.one_of(1, 1, 2) for _ in g.sizes[0]), g.one_of(1, 3, 4, 16, 24), *sides])


def window_of(g, x):
    """One that fits at every size."""
    taps = g.one_of(1, 2, 3, 3)
    pads = [g.random.randrange(taps) if g.chance(0.3) else taps // 2 for _ in range(2 * x.rank - 4)]
    if any(min(size) + pads[axis] + pads[axis + x.rank - 2] < taps for axis, size in enumerate(x.shape[2:])):
        raise UnfitError
    return {"kernel_shape": [taps] * (x.rank - 2), "strides": [g.one_of(1, 1, 2)] * (x.rank - 2), "pads": pads}


def convolution(g):
    x = image_of(g)
    channels, window = x.shape[1][0], window_of(g, x)
    groups = g.one_of(1, 1, channels, 2 - channels % 2)
    out = channels if groups == channels else groups * g.one_of(1, 4, 12, 24)
    kind = g.one_of("Conv", "Conv", "Conv", "ConvTranspose")
    sizes = [out, channels // groups] if kind == "Conv" else [channels, out // groups]
    y = g.op(
        kind,
        x,
        g.weight([*sizes, *window["kernel_shape"]]),
        *([g.weight([out])] if g.chance() else []),
        group=groups,
        **window,
    )
    # Winograd rounds even these numbers, so the result must not look exact.
    return g.op("Mul", y, g.constant(0.1, np.float32))


def pool(g):
    x = image_of(g)
    match g.one_of("MaxPool", "AveragePool", "GlobalAveragePool", "Resize", "BatchNormalization"):
        case "GlobalAveragePool":
            return g.op("GlobalAveragePool", x)
        case "Resize":
            scales = g.constant([1, 1] + [g.one_of(2, 3)] * (x.rank - 2), np.float32)
            return g.op(
                "Resize",
                x,
                "",
                scales,
                mode=g.one_of("nearest", "linear"),
                coordinate_transformation_mode=g.one_of("half_pixel", "asymmetric"),
            )
        case "BatchNormalization":
            return g.op(
                "BatchNormalization",
                x,
                *(g.weight(x.shape[1:2]) for _ in range(3)),
                g.constant([2] * x.shape[1][0], np.float32),
            )
        case kind:
            return g.op(kind, x, **window_of(g, x))


def written_softmax(g, x, axis):
    """Or something nearly like one."""
    peak = reduced(g, g.one_of(*["ReduceMax"] * 5, "ReduceMin"), x, [axis])
    powers = g.op("Exp", g.op("Sub", x, peak))
    total = reduced(g, g.one_of(*["ReduceSum"] * 5, "ReduceMax"), powers, [g.one_of(*[axis] * 5, -2)])
    return g.op("Div", powers, g.op("Add", total, g.constant(1, np.float32)) if g.chance(0.1) else total)


def attention(g):
    q = g.pick("f", range(2, 5), lambda x: x.dtype == np.float32)
    keys = g.any_size()
    batch = [g.one_of(size, size, size, 1) for size in q.shape[:-2]]
    swap = [*range(q.rank - 2), q.rank - 1, q.rank - 2]
    k, v = (q, q) if g.chance(0.3) else (g.input([*batch, keys, q.shape[-1]]), g.input([*batch, keys, g.any_size()]))
    keys = k.shape[-2]
    if g.chance(0.4):
        width = g.one_of(4, 16)
        q, k, v = (g.op("MatMul", each, g.weight([each.shape[-1], width])) for each in (q, k, v))
    scores = g.op("Mul", g.op("MatMul", q, g.op("Transpose", k, perm=swap)), g.constant(1 / 32, np.float32))
    hidden = g.constant(g.one_of(-np.inf, -3e38, -1e4), np.float32)
    match g.one_of("none", "padding", "causal", "bias"):
        case "padding":
            scores = g.op("Where", g.input([keys], bool), scores, hidden)
        case "causal":
            scores = g.op(
                "Add",
                scores,
                g.op("Trilu", g.op("Expand", hidden, g.op("Shape", scores)), g.constant(g.one_of(1, 1, 2))),
            )
        case "bias":
            scores = g.op("Add", scores, g.input([keys]))
    axis = g.one_of(-1, -1, -1, -1, -2)
    weights = g.op("Softmax", scores, axis=axis) if g.chance(0.6) else written_softmax(g, scores, axis)
    if g.chance(0.3):
        weights = g.op("Where", g.op("IsNaN", weights), g.constant(g.one_of(0, 0, 0, 1), np.float32), weights)
    y = g.op("MatMul", weights, v)
    return [y, weights] if g.chance(0.15) else y


def twin_matmuls(g):
    """Gate and up, or a concat of products, or nearly so."""
    x = g.pick("f", range(2, 5), lambda value: value.dtype == np.float32)
    width = g.one_of(1, 8, 16, 40)
    a, b = (
        g.op("MatMul", each, g.weight([x.shape[-1], g.one_of(width, width, width, 1)]))
        for each in (x, x if g.chance(0.8) else g.op("Neg", x))
    )
    y = (
        g.op("Concat", a, b, axis=g.one_of(-1, -1, 0))
        if g.chance(0.4)
        else g.op(g.one_of("Mul", "Sub"), g.op(g.one_of("Relu", "Sigmoid"), a), b)
    )
    return [y, a] if g.chance(0.2) else y


def normalization(g):
    x = g.pick("f", SOME)
    if g.chance():
        return g.op(
            "LayerNormalization", x, g.weight(x.shape[-1:], x.dtype), g.weight(x.shape[-1:], x.dtype), epsilon=0.1
        )
    centred = g.op("Sub", x, reduced(g, "ReduceMean", x, [g.axis(x)]))
    variance = reduced(g, "ReduceMean", g.op("Mul", centred, centred), [g.axis(x)])
    return g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, g.constant(0.1, x.dtype))))


def changed(g, x, like):
    """Of the same rank and type, and perhaps another shape."""
    axis = g.axis(like)
    match g.one_of("same", "add", "mul", "grow", "shrink", "sum"):
        case "add":
            return g.op("Add", x, g.constant(1, like.dtype))
        case "mul":
            return g.op("Mul", g.op("Abs", x), reduced(g, "ReduceSum", g.op("Sign", x), [axis]))
        case "grow":
            return g.op("Concat", x, g.op("Neg", x), axis=axis)
        case "shrink":
            return g.op("Slice", x, g.constant([1]), g.constant([99]), g.constant([axis]))
        case "sum":
            return reduced(g, "ReduceSum", x, [axis])
    return x


def branch(g):
    x = g.pick("fi", SOME)
    condition = g.input([], bool) if g.chance() else g.op("Less", computed_size(g), g.constant([g.one_of(1, 2, 4)]))
    then_branch, else_branch = (g.subgraph([], lambda: [changed(g, x, x)]) for _ in range(2))
    return g.op("If", condition, then_branch=then_branch, else_branch=else_branch)


def loop(g):
    x = g.pick("fi", range(1, 5))

    def total(y):
        return reduced(g, "ReduceSum", y, list(range(x.rank)), keepdims=0)

    def trip(number, _, state):
        return [
            g.op("Less", number, g.constant(g.one_of(1, 9))),
            changed(g, state, x),
            g.op("Add", total(state), total(x)),
        ]

    count = g.op("Squeeze", g.op("Min", computed_size(g), g.constant([3])), g.constant([0]))
    return g.op(
        "Loop",
        count,
        g.constant(True, bool),
        x,
        outputs=2,
        body=g.subgraph([(np.int64, 0), (bool, 0), (x.dtype, x.rank)], trip),
    )


def scan(g):
    x = g.pick("fi", range(1, 5), lambda value: 0 not in value.shape[0])

    def trip(state, row):
        following = g.op(g.one_of("Add", "Max", "Sub"), state, row)
        return [following, g.op("Mul", following, row)]

    body = g.subgraph([(x.dtype, x.rank - 1)] * 2, trip)
    return g.op(
        "Scan",
        g.weight(x.shape[1:], x.dtype),
        x,
        outputs=2,
        body=body,
        num_scan_inputs=1,
        scan_input_directions=[g.one_of(0, 1)],
    )


PROPOSALS = [
    *[unary, binary, binary, reduce, transpose, reshape, slice_, matmul, convolution] * 2,
    *[select, cast, along_axis, concat, split, repeat, pad, index, find, create, pool, attention, twin_matmuls],
    *[normalization, branch, loop, scan],
]
