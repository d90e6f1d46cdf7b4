"""One small decoder, with its cache spelled in each of the usual ways, and its answer in NumPy."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import onnx

import pliant
from onnx_text import Feed, model, weights

WIDTH, HEADS, SHARED, SIZE, WORDS = 24, 4, 2, 20, 40
WEIGHTS = {
    "wq": weights(WIDTH, HEADS * SIZE) / 4,
    "wk": weights(WIDTH, SHARED * SIZE) / 4,
    "wv": weights(SHARED * SIZE, WIDTH).T / 4,
    "wo": weights(HEADS * SIZE, WIDTH) / 8,
    "head": weights(WIDTH, WORDS) / 4,
    "table": weights(WORDS, WIDTH),
}
_BEFORE = """
    _x = Gather(table, ids)
    _q = MatMul(_x, wq)
    _k = MatMul(_x, wk)
    _v = MatMul(_x, wv)"""
_AFTER = """
    _mixed = MatMul(_attended, wo)
    _y = Add(_mixed, _x)
    logits = MatMul(_y, head)"""
_HEADS = "".join(
    f"\n_{x}4 = Reshape(_{x}, heads)\n_{x}h = Transpose<perm = [0, 2, 1, 3]>(_{x}4)" for x in ("q", "k", "v")
)
_ATTEND = """
    _ah = Attention(_qh, _keys, _values, mask)
    _a4 = Transpose<perm = [0, 2, 1, 3]>(_ah)
    _attended = Reshape(_a4, flat)"""
_SHAPES = {"heads": [0, 0, -1, SIZE], "flat": [0, 0, -1]}


def _caches(kind: str = "float", keys: str = f"past, {SIZE}") -> str:
    return f"{kind}[b, {SHARED}, {keys}] past_k, {kind}[b, {SHARED}, past, {SIZE}] past_v"


def _for_both(lines: str) -> str:
    return lines.format(x="k", all="_keys") + lines.format(x="v", all="_values")


def _with_mask(caches: str, update: str, **constants: object) -> onnx.ModelProto:
    inputs = f"int64[b, n] ids, bool[b, 1, n, total] mask, {caches}"
    return model(inputs, _BEFORE + _HEADS + update + _ATTEND + _AFTER, 23, **WEIGHTS, **_SHAPES, **constants)


def _concat() -> onnx.ModelProto:
    update = "\n{all} = Concat<axis = 2>(past_{x}, _{x}h)\npresent_{x} = Identity({all})"
    return _with_mask(_caches(), _for_both(update))


def _transposed() -> onnx.ModelProto:
    update = """
        _kt = Transpose<perm = [0, 1, 3, 2]>(_kh)
        present_k = Concat<axis = 3>(past_k, _kt)
        _keys = Transpose<perm = [0, 1, 3, 2]>(present_k)
        present_v = Concat<axis = 2>(past_v, _vh)
        _values = Identity(present_v)"""
    return _with_mask(_caches(keys=f"{SIZE}, past"), update)


def _float16() -> onnx.ModelProto:
    update = """
        _{x}16 = Cast<to = 10>(_{x}h)
        present_{x} = Concat<axis = 2>(past_{x}, _{x}16)
        {all} = Cast<to = 1>(present_{x})"""
    return _with_mask(_caches("float16"), _for_both(update))


def _window(size: int) -> onnx.ModelProto:
    update = "\n{all} = Concat<axis = 2>(past_{x}, _{x}h)\npresent_{x} = Slice({all}, start, end, axis)"
    return _with_mask(_caches(), _for_both(update), start=[-size], end=[2**63 - 1], axis=[2])


def _group_query(settings: str = "") -> onnx.ModelProto:
    """As onnxruntime-genai writes it, with a name for the size of a head."""
    caches = f"float[b, {SHARED}, past, size] past_k, float[b, {SHARED}, past, size] past_v"
    attend = f"""
        _attended, present_k, present_v = com.microsoft.GroupQueryAttention
            <num_heads = {HEADS}, kv_num_heads = {SHARED} {settings}>(_q, _k, _v, past_k, past_v, ends, total)"""
    return model(f"int64[b, n] ids, int32[b] ends, int32 total, {caches}", _BEFORE + attend + _AFTER, **WEIGHTS)


def _merged() -> onnx.ModelProto:
    """As Optimum merges two decoders: one arm starts the cache, and the other appends to it."""
    proto = _concat()
    first = _with_mask(_caches(), _for_both("\n{all} = Identity(_{x}h)\npresent_{x} = Identity({all})"))
    names = [port.name for port in proto.graph.output]
    arms = {
        arm: onnx.helper.make_graph(each.graph.node, arm, [], each.graph.output)
        for arm, each in (("then_branch", proto), ("else_branch", first))
    }
    for arm in arms.values():
        for node in arm.node:
            node.input[:] = [name + "_arm" if name in names else name for name in node.input]
            node.output[:] = [name + "_arm" if name in names else name for name in node.output]
        for port in arm.output:
            port.name += "_arm"
    proto.graph.ClearField("node")
    proto.graph.node.append(onnx.helper.make_node("If", ["use_cache_branch"], names, **arms))
    proto.graph.input.append(onnx.helper.make_tensor_value_info("use_cache_branch", onnx.TensorProto.BOOL, [1]))
    return proto


@dataclass(frozen=True)
class Decoder:
    proto: onnx.ModelProto
    window: int | None = None
    """How many positions its cache keeps. A query sees one key less than that before its own."""
    held_as: type = np.float32

    def feed(self, ids: list[int], past: int) -> Feed:
        query = np.arange(past, past + len(ids))[:, None]
        key = np.arange(max(past - (self.window or past), 0), past + len(ids))
        every = {
            "ids": np.array([ids], np.int64),
            "mask": self._sees(query, key)[None, None],
            "ends": np.array([past + len(ids) - 1], np.int32),
            "total": np.array(past + len(ids), np.int32),
            "use_cache_branch": np.array([past > 0]),
        }
        return {port.name: every[port.name] for port in self.proto.graph.input if port.name in every}

    def logits(self, ids: list[int]) -> np.ndarray:
        """Of a whole sequence."""
        x = WEIGHTS["table"][ids]
        q, k, v = ((x @ WEIGHTS["w" + part]).reshape(len(ids), -1, SIZE).transpose(1, 0, 2) for part in "qkv")
        k, v = (part.astype(self.held_as).astype(np.float32).repeat(HEADS // SHARED, 0) for part in (k, v))
        sees = self._sees(np.arange(len(ids))[:, None], np.arange(len(ids)))
        shares = np.where(sees, np.exp(q @ k.transpose(0, 2, 1) / SIZE**0.5), 0)
        mixed = (shares / shares.sum(-1, keepdims=True) @ v).transpose(1, 0, 2).reshape(len(ids), -1)
        return ((mixed @ WEIGHTS["wo"] + x) @ WEIGHTS["head"])[None]

    def _sees(self, query: np.ndarray, key: np.ndarray) -> np.ndarray:
        return (key <= query) & (key > query - (self.window or 2**40))


DECODERS = {
    "concat": Decoder(_concat()),
    "transposed": Decoder(_transposed()),
    "float16": Decoder(_float16(), held_as=np.float16),
    "window": Decoder(_window(37), 37),
    "group_query": Decoder(_group_query()),
    "group_query_window": Decoder(_group_query(", local_window_size = 37, sliding_window_cache = 1"), 37),
    "merged": Decoder(_merged()),
}


@cache
def compiled(kind: str, **options: object) -> pliant.Model:
    return pliant.compile(DECODERS[kind].proto, state="auto", **options)


def tokens(count: int, seed: int = 0) -> list[int]:
    return np.random.default_rng(seed).integers(0, WORDS, count).tolist()


def run(kind: str, state: pliant.State, ids: list[int], last: int | None = None) -> np.ndarray:
    return state.run(DECODERS[kind].feed(ids, state.length), last=last)["logits"]
