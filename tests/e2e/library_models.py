"""Small models with each form that cuBLASLt and cuDNN compute in one call."""

import numpy as np

from onnx_text import model, weights

# Each is one call. Its last node gives its name.
PRODUCTS = {
    "rectified": "_p1 = MatMul(x, w) \n _b1 = Add(_p1, bias) \n rectified = Relu(_b1)",
    "residual": "_p2 = MatMul(x, v) \n _s2 = Mul(_p2, half) \n _b2 = Add(bias, _s2) \n residual = Add(r, _b2)",
    "left_transposed": "_xt = Transpose<perm = [0, 2, 1]>(x) \n left_transposed = MatMul(_xt, r)",
    "right_transposed": "_rt = Transpose<perm = [0, 2, 1]>(r) \n right_transposed = MatMul(x, _rt)",
    # Its rows start at odd elements.
    "sliced": "_part = Slice(x, one, eight, last) \n sliced = MatMul(_part, narrow)",
    "stretched": "stretched = MatMul(square, _xt)",
    "block": "_c1 = Conv<pads = [1, 1, 1, 1]>(image, filter, bias) \n _a1 = Add(_c1, skip) \n block = Relu(_a1)",
    "uneven": 'uneven = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(image, filter)',
    "grouped": "grouped = Conv<group = 2, dilations = [2, 1], pads = [2, 0, 2, 0]>(image, halved, bias)",
    "stem": "_c2 = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(photo, colours, bias) \n stem = Relu(_c2)",
    "line": "line = Conv<pads = [2, 0]>(_xt, taps, bias)",
    "computed": "computed = Conv(image, given)",
}


def products():
    inputs = "float[n, m, 16] x, float[n, m, 16] r, float[n, 16, h, w] image, float[n, 16, h, w] skip, "
    inputs += "float[n, 3, h, w] photo, float[8, 16, 2, 2] given"
    constants = {"w": weights(16, 16) / 4, "v": weights(16, 16).T / 4, "bias": weights(16), "narrow": weights(7, 5)}
    constants |= {"square": weights(4, 16), "half": 0.5, "one": [1], "eight": [8], "last": [2]}
    constants |= {"filter": weights(16, 16, 3, 3) / 12, "halved": weights(16, 8, 3, 1) / 5}
    constants |= {"colours": weights(16, 3, 3, 3) / 5, "taps": weights(16, 16, 3) / 7}
    return model(inputs, "\n".join(PRODUCTS.values()), **constants)


def gelus():
    """Three layers: with the operator in its tanh form, with that form as GPT-2 spells it, and with the exact one."""
    body = """
        _first = Gemm(x, w, bias)
        _approximate = Gelu<approximate = "tanh">(_first)
        _second = Gemm(_approximate, v, bias)
        _cube = Pow(_second, three)
        _small = Mul(_cube, cubic)
        _sum = Add(_second, _small)
        _inner = Mul(_sum, slope)
        _bent = Tanh(_inner)
        _gate = Add(_bent, one)
        _halved = Mul(_second, half)
        _spelled = Mul(_halved, _gate)
        _third = Gemm(_spelled, w, bias)
        y = Gelu(_third)
    """
    constants = {"three": 3.0, "cubic": 0.044715, "slope": float(np.sqrt(2 / np.pi)), "one": 1.0, "half": 0.5}
    return model("float[n, 16] x", body, w=weights(16, 16) / 4, v=weights(16, 16).T / 4, bias=weights(16), **constants)


BERT_LAYER = """
    _q_flat@ = MatMul(_x@, q@)
    _q_biased@ = Add(q_bias@, _q_flat@)
    _q_split@ = Reshape(_q_biased@, heads)
    _q@ = Transpose<perm = [0, 2, 1, 3]>(_q_split@)
    _k_flat@ = MatMul(_x@, k@)
    _k_biased@ = Add(k_bias@, _k_flat@)
    _k_split@ = Reshape(_k_biased@, heads)
    _k@ = Transpose<perm = [0, 2, 3, 1]>(_k_split@)
    _v_flat@ = MatMul(_x@, v@)
    _v_biased@ = Add(v_bias@, _v_flat@)
    _v_split@ = Reshape(_v_biased@, heads)
    _v@ = Transpose<perm = [0, 2, 1, 3]>(_v_split@)
    _product@ = MatMul(_q@, _k@)
    _scaled@ = Div(_product@, root)
    _scores@ = Add(_scaled@, _addend)
    _shares@ = Softmax(_scores@)
    _mixed@ = MatMul(_shares@, _v@)
    _moved@ = Transpose<perm = [0, 2, 1, 3]>(_mixed@)
    _attended@ = Reshape(_moved@, tokens)
    _out@ = MatMul(_attended@, out@)
    _out_biased@ = Add(out_bias@, _out@)
    _sum@ = Add(_out_biased@, _x@)
    _normed@ = LayerNormalization(_sum@, gain, shift)
    _up@ = MatMul(_normed@, up@)
    _up_biased@ = Add(up_bias@, _up@)
    _active@ = Gelu(_up_biased@)
    _down@ = MatMul(_active@, down@)
    _down_biased@ = Add(down_bias@, _down@)
    _last@ = Add(_down_biased@, _normed@)
    _x{next} = LayerNormalization(_last@, gain, shift)
"""


def bert(layers):
    """From `ids` and `mask` to every position's `y`."""
    body = """
        _words = Gather(words, ids)
        _x0 = LayerNormalization(_words, gain, shift)
        _used = Cast<to = 1>(mask)
        _wide = Unsqueeze(_used, middle)
        _dropped = Sub(one, _wide)
        _addend = Mul(_dropped, lowest)
    """
    constants = {"words": weights(20, 32), "gain": 1 + weights(32) / 8, "shift": weights(32)[::-1] / 8, "one": 1.0}
    constants |= {"middle": [1, 2], "lowest": np.finfo(np.float32).min, "root": 4.0}
    constants |= {"heads": [0, 0, 2, 16], "tokens": [0, 0, 32]}
    generator = np.random.default_rng(0)
    shapes = dict.fromkeys(("q", "k", "v", "out"), (32, 32)) | {"up": (32, 48), "down": (48, 32)}
    for layer in range(layers):
        body += BERT_LAYER.format(next=layer + 1).replace("@", str(layer))
        for name, shape in shapes.items():
            constants[f"{name}{layer}"] = generator.standard_normal(shape, np.float32) / 5
            constants[f"{name}_bias{layer}"] = generator.standard_normal(shape[1], np.float32) / 4
    return model("int64[batch, seq] ids, int64[batch, seq] mask", f"{body} y = Identity(_x{layers})", **constants)


def unmasked_then_masked():
    """Two attentions and a masked sum. Only the live queries of the first are needed, but all its keys."""
    body = "_x0 = Gather(words, ids) \n _kept = Cast<to = 9>(mask) \n _keys = Unsqueeze(_kept, middle)"
    for layer, scores in enumerate(["Identity(_scaled0)", "Where(_keys, _scaled1, lowest)"]):
        for name, order in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])):
            body += f"""
                _{name}_flat{layer} = MatMul(_x{layer}, {name})
                _{name}_split{layer} = Reshape(_{name}_flat{layer}, heads)
                _{name}{layer} = Transpose<perm = {order}>(_{name}_split{layer})
            """
        body += f"""
            _products{layer} = MatMul(_q{layer}, _k{layer})
            _scaled{layer} = Div(_products{layer}, root)
            _scores{layer} = {scores}
            _shares{layer} = Softmax(_scores{layer})
            _mixed{layer} = MatMul(_shares{layer}, _v{layer})
            _moved{layer} = Transpose<perm = [0, 2, 1, 3]>(_mixed{layer})
            _attended{layer} = Reshape(_moved{layer}, tokens)
            _out{layer} = MatMul(_attended{layer}, out)
            _x{layer + 1} = Add(_out{layer}, _x{layer})
        """
    body += """
        _used = Cast<to = 1>(mask)
        _column = Unsqueeze(_used, last)
        _live = Mul(_x2, _column)
        y = ReduceSum<keepdims = 0>(_live, positions)
    """
    generator = np.random.default_rng(0)
    constants = {name: generator.standard_normal((32, 32), np.float32) / 5 for name in ("q", "k", "v", "out")}
    constants |= {"words": weights(20, 32), "heads": [0, 0, 2, 16], "tokens": [0, 0, 32], "root": 4.0}
    constants |= {"middle": [1, 2], "last": [-1], "positions": [1], "lowest": np.finfo(np.float32).min}
    return model("int64[batch, seq] ids, int64[batch, seq] mask", body, **constants)


def decoder():
    """One causal layer, in which four heads share two of keys and values, with a cache that it returns."""
    body = ""
    for name in "qkv":
        body += f"""
            _{name}_flat = MatMul(x, {name})
            _{name}_split = Reshape(_{name}_flat, heads)
            _{name} = Transpose<perm = [0, 2, 1, 3]>(_{name}_split)
        """
    body += """
        _mixed, keys, values = Attention<is_causal = 1>(_q, _k, _v, , past_keys, past_values)
        _moved = Transpose<perm = [0, 2, 1, 3]>(_mixed)
        _attended = Reshape(_moved, tokens)
        y = MatMul(_attended, q)
    """
    constants = {"q": weights(64, 64) / 8, "k": weights(64, 32) / 8, "v": weights(32, 64).T / 8}
    inputs = "float[batch, seq, 64] x, float[batch, 2, past, 16] past_keys, float[batch, 2, past, 16] past_values"
    return model(inputs, body, opset=23, heads=[0, 0, -1, 16], tokens=[0, 0, 64], **constants)


def masked_feed(*rows):
    """Each row is a text of 1s and 0s."""
    mask = np.array([[int(each) for each in row] for row in rows])
    return {"ids": np.random.default_rng(mask.shape).integers(0, 20, mask.shape), "mask": mask}
