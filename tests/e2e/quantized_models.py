"""Quantised products with random codes, and what plain arithmetic makes of them."""

import numpy as np

from onnx_text import model, reference_session


def codes(dtype, *shape):
    """A third of them are the type's extremes, which is where narrow sums saturate."""
    generator, limits = np.random.default_rng(shape), np.iinfo(dtype)
    drawn = generator.integers(limits.min, limits.max + 1, shape)
    extreme = generator.choice([limits.min, limits.max], shape)
    return np.asarray(np.where(generator.random(shape) < 1 / 3, extreme, drawn), dtype)


def scales(*shape):
    return np.asarray(np.random.default_rng(shape).uniform(0.01, 0.03, shape), np.float32)


def centred(x, zero):
    return x.astype(np.int32) - np.asarray(zero, np.int32)


def convolved(x, w, attributes):
    """Of integers. Floats are exact for sums below 2^24."""
    proto = model(f"float{list(x.shape)} x", f"y = Conv{attributes}(x, w)", w=w.astype(np.float32))
    return reference_session(proto).run(None, {"x": x.astype(np.float32)})[0].astype(np.int32)


def pack(fields, bits):
    """Along the last axis, the lowest bits first."""
    per_byte = 8 // bits
    fields = np.pad(fields, [(0, 0), (0, -fields.shape[1] % per_byte)]).reshape(len(fields), -1, per_byte)
    return (fields << (np.arange(per_byte) * bits)).sum(-1).astype(np.uint8)


class NBits:
    """One MatMulNBits node, whose constants' names end in `name`."""

    def __init__(self, depth, columns, bits=4, block=32, zeros=None, level=0, name=""):
        generator, blocks = np.random.default_rng([depth, columns, *name.encode()]), -(-depth // block)
        fields = generator.integers(0, 1 << bits, (columns, blocks * block))
        scale = generator.uniform(-1, 1, (columns, blocks)).astype(np.float32) / (1 << bits)
        zero = generator.integers(0, 1 << bits, scale.shape) if zeros else np.full(scale.shape, 1 << (bits - 1))
        self.constants = {f"b{name}": pack(fields, bits).reshape(columns, blocks, -1), f"s{name}": scale}
        if zeros:
            zero = zero + 0.25 * (zeros == "float")
            self.constants[f"z{name}"] = zero.astype(np.float32) if zeros == "float" else pack(zero.astype(int), bits)
        self.weights = ((fields - zero.repeat(block, 1)) * scale.repeat(block, 1))[:, :depth].T
        self.run = block if level == 4 else None
        self.attributes = f"<K = {depth}, N = {columns}, bits = {bits}, block_size = {block}, accuracy_level = {level}>"

    def node(self, x):
        return f"com.microsoft.MatMulNBits{self.attributes}({x}, {', '.join(self.constants)})"

    def model(self):
        return model(f"float[n, {len(self.weights)}] x", f"y = {self.node('x')}", **self.constants)

    def __call__(self, x):
        return (rounded(x, self.run) if self.run else x) @ self.weights


def rounded(x, run):
    """Each run of a row, to multiples of a 127th of its greatest magnitude."""
    runs = np.pad(x, [(0, 0), (0, -x.shape[1] % run)]).reshape(len(x), -(-x.shape[1] // run), run)
    most = np.abs(runs).max(-1, keepdims=True)
    factor = (np.float32(127) / np.where(most == 0, np.float32(1), most)).astype(np.float64)
    return (np.round(runs * factor) * most / 127).reshape(len(x), runs.shape[1] * run)[:, : x.shape[1]]


def rows(count, depth):
    return np.random.default_rng(count).standard_normal((count, depth), np.float32)
