"""Small transformers in the forms that exporters give them, and masks of every kind to run them on."""

import numpy as np

from onnx_text import model, weights

WORDS, LONGEST, WIDTH = 20, 300, 32
LOWEST = np.finfo(np.float32).min

# Each makes `_addend`, which broadcasts against the scores.
MASKS = {
    "lowest": "_addend = Mul(_dropped, lowest)",
    "legacy": "_addend = Mul(_dropped, soft)",
    "chosen": "_addend = Where(_keys, zero, large)",
    "infinite": "_addend = Where(_keys, zero, infinite)",
    "square": "_queries = Transpose<perm = [0, 1, 3, 2]>(_keys) \n _both = And(_queries, _keys) \n"
    "_addend = Where(_both, zero, lowest)",
    "causal": "_both = And(_past, _keys) \n _addend = Where(_both, zero, lowest)",
    "soft_causal": "_future = Where(_past, zero, soft) \n _own = Mul(_dropped, soft) \n _addend = Add(_future, _own)",
    "window": "_gap = Abs(_age) \n _near = Less(_gap, three) \n _both = And(_near, _keys) \n"
    "_addend = Where(_both, zero, lowest)",
}

HEADS = """
    _{0}_flat@ = MatMul(_x@, {0}@)
    _{0}_biased@ = Add(_{0}_flat@, shift)
    _{0}_split@ = Reshape(_{0}_biased@, heads)
    _{0}@ = Transpose<perm = [0, 2, 1, 3]>(_{0}_split@)
"""
TURN = """
    _{0}_a@, _{0}_b@ = Split<axis = 3, num_outputs = 2>(_{0}@)
    _{0}_minus@ = Neg(_{0}_b@)
    _{0}_swapped@ = Concat<axis = 3>(_{0}_minus@, _{0}_a@)
    _{0}_cos@ = Mul(_{0}@, _cos)
    _{0}_sin@ = Mul(_{0}_swapped@, _sin)
    _{0}_turned@ = Add(_{0}_cos@, _{0}_sin@)
"""
ATTEND = """
    _kt@ = Transpose<perm = [0, 1, 3, 2]>({k})
    _product@ = MatMul({q}, _kt@)
    _scores@ = Add(_product@, {addend})
    _shares@ = Softmax(_scores@)
    _mixed@ = MatMul(_shares@, _v@)
    _moved@ = Transpose<perm = [0, 2, 1, 3]>(_mixed@)
    _attended@ = Reshape(_moved@, tokens)
"""
PROJECT = "".join(HEADS.format(name) for name in "qkv")
# Each makes `_attended@` from `_x@`, where `@` stands for the layer.
ATTENTIONS = {
    "plain": PROJECT + ATTEND.format(q="_q@", k="_k@", addend="_addend"),
    "relative": PROJECT + "_biased@ = Add(_bias, _addend)" + ATTEND.format(q="_q@", k="_k@", addend="_biased@"),
    "rotary": PROJECT
    + TURN.format("q")
    + TURN.format("k")
    + ATTEND.format(q="_q_turned@", k="_k_turned@", addend="_addend"),
    "microsoft": "_attended@ = com.microsoft.Attention<num_heads = 2>(_x@, qkv@, shifts, _mask32)",
    "lengths": "_attended@ = com.microsoft.Attention<num_heads = 2>(_x@, qkv@, shifts, _lengths)",
}
REST = """
    _out@ = MatMul(_attended@, out@)
    _sum@ = Add(_out@, _x@)
    _normed@ = LayerNormalization(_sum@, gain)
    _up@ = {up}
    _active@ = Gelu(_up@)
    _down@ = MatMul(_active@, down@)
    _x{next} = Add(_down@, _normed@)
"""
QUANTIZED_UP = "com.microsoft.DynamicQuantizeMatMul(_normed@, codes, scale)"

# Each makes `y` from `_x2`.
POOLINGS = {
    "mean": "_kept = Mul(_x2, _weights) \n _total = ReduceSum(_kept, along) \n _count = ReduceSum(_weights, along) \n"
    "_some = Max(_count, tiny) \n y = Div(_total, _some)",
    "product": "_row = Unsqueeze(_used, along) \n y = MatMul(_row, _x2)",
    "max": "_real = Cast<to = 9>(_weights) \n _kept = Where(_real, _x2, large) \n y = ReduceMax(_kept, along)",
    "lowered_max": "_off = Sub(unit, _weights) \n _low = Mul(_off, soft) \n _kept = Add(_x2, _low) \n"
    "y = ReduceMax(_kept, along)",
    "first": "y = Gather<axis = 1>(_x2, start)",
    "end": "y = Slice(_x2, last, far, along)",
    "last": "_place = ArgMax<axis = 1, select_last_index = 1>(mask) \n y = GatherND<batch_dims = 1>(_x2, _place)",
}
# These read the padding, at the node `y`.
READERS = {
    "plain_mean": "y = ReduceMean(_x2, along)",
    "running_sum": "y = CumSum(_x2, step)",
    "shifted": "y = Slice(_x2, along, far, along)",
}
TOKENS = {"tokens": "y = Identity(_x2)"}

START = """
    _shape = Shape(ids)
    _length = Gather(_shape, step)
    _position = Range(start, _length, step)
    _words = Gather(words, ids)
    _places = Gather(places, _position)
    _x0 = Add(_words, _places)
    _used = Cast<to = 1>(mask)
    _weights = Unsqueeze(_used, last)
    _wide = Unsqueeze(_used, middle)
    _keys = Cast<to = 9>(_wide)
    _dropped = Sub(unit, _wide)
    _mask32 = Cast<to = 6>(mask)
    _lengths = ReduceSum<keepdims = 0>(_mask32, along)
    _query = Unsqueeze(_position, last)
    _age = Sub(_query, _position)
    _past = LessOrEqual(start, _age)
    _buckets = Gather<axis = 1>(biases, _age)
    _bias = Unsqueeze(_buckets, front)
    _angles = Gather(angles, _position)
    _cos = Cos(_angles)
    _sin = Sin(_angles)
"""


def encoder(mask="lowest", attention="plain", pooling="mean", *, quantized=False, shape="batch, seq"):
    """Two layers, from `ids` and `mask` to `y`."""
    body = START + MASKS[mask]
    constants = {"start": 0, "step": 1, "three": 3, "front": [0], "along": [1], "middle": [1, 2], "last": [-1]}
    constants |= {"far": [2**62], "heads": [0, 0, 2, WIDTH // 2], "tokens": [0, 0, WIDTH], "zero": 0.0, "unit": 1.0}
    constants |= {"tiny": 1e-9, "soft": -1e4, "large": -1e9, "lowest": LOWEST, "infinite": -np.inf, "scale": 0.003}
    constants |= {"words": weights(WORDS, WIDTH), "places": weights(LONGEST, WIDTH), "biases": weights(2, LONGEST)}
    constants |= {"angles": weights(LONGEST, WIDTH // 2), "gain": weights(WIDTH), "shift": weights(WIDTH) / 8}
    constants |= {"shifts": weights(3 * WIDTH) / 8, "codes": np.int8(weights(WIDTH, 48) * 25)}
    generator = np.random.default_rng(0)
    sizes = dict.fromkeys(("q", "k", "v", "out"), (WIDTH, WIDTH))
    sizes |= {"qkv": (WIDTH, 3 * WIDTH), "up": (WIDTH, 48), "down": (48, WIDTH)}
    for layer in range(2):
        rest = REST.format(next=layer + 1, up=QUANTIZED_UP if quantized else "MatMul(_normed@, up@)")
        body += "\n" + (ATTENTIONS[attention] + rest).replace("@", str(layer))
        constants |= {f"{name}{layer}": generator.standard_normal(size, np.float32) / 8 for name, size in sizes.items()}
    body += (POOLINGS | READERS | TOKENS)[pooling]
    return model(f"int64[{shape}] ids, int64[{shape}] mask", body, **constants)


def awkward_feed(generator, length):
    """Its rows are padded on the right, padded on the left, with holes, empty, full, and with other values."""
    position, cuts = np.arange(length), generator.integers(1, length + 1, 2)
    rows = [position < cuts[0], position >= length - cuts[1], generator.random(length) < 0.4, position < 0]
    rows += [position >= 0, generator.integers(-1, 3, length), generator.integers(-1, 1, length)]
    mask = generator.permutation(np.int64(rows))
    return {"ids": generator.integers(0, WORDS, mask.shape), "mask": mask}


def padded_feed(rows, length):
    """Rows of token ids, padded on the right with other ids."""
    ids = np.stack([np.concatenate([row, np.arange(length - len(row)) % WORDS]) for row in rows])
    return {"ids": ids, "mask": np.int64([np.arange(length) < len(row) for row in rows])}
