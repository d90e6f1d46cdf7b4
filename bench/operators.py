"""Single operators of ONNX Runtime's own domain, on ONNX Runtime and on Pliant, and their plain relatives on Pliant.

python -m bench.operators [NAME ...]
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import onnx

import pliant
from bench import engines
from bench.table import cells, machine
from bench.turns import Runner
from bench.workloads import Array, Feed

TURNS, TOKENS = 5, (1, 128)
RANDOM = np.random.default_rng(0)


def normal(*shape: int) -> Array:
    return RANDOM.standard_normal(shape, np.float32)


def codes(*shape: int) -> Array:
    return RANDOM.integers(0, 256, shape, np.uint8)


def scales(*shape: int) -> Array:
    return RANDOM.uniform(0.002, 0.004, shape).astype(np.float32)


@dataclass
class Graph:
    """Nodes in ONNX's text syntax, of which the last gives the outputs."""

    body: str
    constants: dict[str, Array] = field(default_factory=dict)

    def save(self, path: Path, inputs: str) -> Path:
        header = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>'
        proto = onnx.parser.parse_model(f"{header} main ({inputs}) => () {{{self.body}}}")
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in proto.graph.node[-1].output)
        proto.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in self.constants.items())
        onnx.save(proto, path)
        return path


@dataclass
class Case:
    inputs: str
    feed: Callable[[int], Feed]
    own: Graph
    plain: Graph | None = None


def n_bits(result: str, x: str, depth: int, columns: int, level: int) -> Graph:
    attributes = f"K = {depth}, N = {columns}, block_size = 64, accuracy_level = {level}"
    constants = {f"b{result}": codes(columns, depth // 64, 32), f"s{result}": scales(columns, depth // 64)}
    return Graph(f"{result} = com.microsoft.MatMulNBits<{attributes}>({x}, b{result}, s{result})", constants)


def embedding() -> Case:
    """A table of 32,000 by 1,024, beside Gather."""
    body = "y = com.microsoft.GatherBlockQuantized<block_size = 32>(table, ids, scale)"
    own = Graph(body, {"table": codes(32_000, 512), "scale": scales(32_000, 32)})
    plain = Graph("y = Gather(table, ids)", {"table": normal(32_000, 1024)})
    return Case("int64[n] ids", lambda n: {"ids": RANDOM.integers(0, 32_000, n)}, own, plain)


def bnb4() -> Case:
    """2,048 by 2,048, beside MatMulNBits."""
    body = "y = com.microsoft.MatMulBnb4<K = 2048, N = 2048, block_size = 64, quant_type = 1>(x, b, s)"
    own = Graph(body, {"b": codes(2048 * 1024), "s": scales(2048 * 32)})
    return Case("float[n, 2048] x", lambda n: {"x": normal(n, 2048)}, own, n_bits("y", "x", 2048, 2048, 0))


def lstm() -> Case:
    """256 wide, in both directions, beside LSTM."""
    attributes = '<hidden_size = 256, direction = "bidirectional">'
    body = f'y = com.microsoft.DynamicQuantizeLSTM{attributes}(x, w, r, "", "", "", "", "", s, z, s, z)'
    matrices = {name: codes(2, 256, 1024).view(np.int8) // 2 for name in "wr"}
    own = Graph(body, matrices | {"s": scales(2) / 2, "z": np.zeros(2, np.int8)})
    plain = Graph(f"y = LSTM{attributes}(x, w, r)", {name: normal(2, 1024, 256) / 16 for name in "wr"})
    return Case("float[n, 1, 256] x", lambda n: {"x": normal(n, 1, 256)}, own, plain)


def experts(own: Graph, up: Graph, down: Graph) -> Case:
    """4 of 32 experts of 1,024 by 512, beside one layer with the weights of four."""
    gate = "gate, up = Split<axis = 1, num_outputs = 2>(both) open = Sigmoid(gate) g = Mul(gate, open) h = Mul(g, up)"
    plain = Graph(f"{up.body} {gate} {down.body}", up.constants | down.constants)
    return Case("float[n, 1024] x, float[n, 32] r", lambda n: {"x": normal(n, 1024), "r": normal(n, 32)}, own, plain)


SWIGLU = 'k = 4, activation_type = "swiglu", swiglu_fusion = 1, normalize_routing_weights = 1'


def moe() -> Case:
    constants = {"u": normal(32, 1024, 1024) / 32, "d": normal(32, 1024, 512) / 32}
    up, down = (
        Graph("both = MatMul(x, u)", {"u": normal(1024, 4096)}),
        Graph("y = MatMul(h, d)", {"d": normal(2048, 1024)}),
    )
    return experts(Graph(f'y = com.microsoft.MoE<{SWIGLU}>(x, r, u, "", d)', constants), up, down)


def qmoe() -> Case:
    body = f'y = com.microsoft.QMoE<{SWIGLU}, block_size = 64, accuracy_level = 4>(x, r, u, us, "", d, ds)'
    constants = {"u": codes(32, 1024, 512), "us": scales(32, 1024, 16), "d": codes(32, 1024, 256)}
    own = Graph(body, constants | {"ds": scales(32, 1024, 8)})
    return experts(own, n_bits("both", "x", 1024, 4096, 4), n_bits("y", "h", 2048, 1024, 4))


def head_sink() -> Case:
    """16 heads of 64 on 4, after 512 positions, beside the same without a sink."""

    def feed(n: int) -> Feed:
        lengths = {"last": np.array([511 + n], np.int32), "total": np.array(512 + n, np.int32)}
        return lengths | {"x": normal(1, n, 24 * 64), "pk": normal(1, 4, 512, 64), "pv": normal(1, 4, 512, 64)}

    node = (
        'y, k, v = com.microsoft.GroupQueryAttention<num_heads = 16, kv_num_heads = 4>(x, "", "", pk, pv, last, total'
    )
    inputs = "float[b, n, 1536] x, float[b, 4, past, 64] pk, float[b, 4, past, 64] pv, int32[b] last, int32 total"
    return Case(inputs, feed, Graph(f'{node}, "", "", "", "", sinks)', {"sinks": normal(16)}), Graph(f"{node})"))


def linear_attention() -> Case:
    """The gated delta rule, with 16 heads of 128."""

    def feed(n: int) -> Feed:
        rates = {"decay": -np.abs(normal(1, n, 16)), "rate": np.full((1, n, 16), 0.5, np.float32)}
        return rates | {name: normal(1, n, 2048) / 11 for name in "qkv"} | {"past": normal(1, 16, 128, 128)}

    body = "y, state = com.microsoft.LinearAttention<q_num_heads = 16, kv_num_heads = 16>(q, k, v, past, decay, rate)"
    inputs = [*(f"float[b, n, 2048] {x}" for x in "qkv"), "float[b, n, 16] decay, float[b, n, 16] rate"]
    return Case(", ".join([*inputs, "float[b, 16, 128, 128] past"]), feed, Graph(body))


def causal_convolution() -> Case:
    """6,144 channels and four taps."""
    body = 'y, state = com.microsoft.CausalConvWithState<activation = "silu">(x, w, "", past)'
    inputs, own = "float[b, 6144, n] x, float[b, 6144, 3] past", Graph(body, {"w": normal(6144, 1, 4)})
    return Case(inputs, lambda n: {"x": normal(1, 6144, n), "past": normal(1, 6144, 3)}, own)


CASES = [embedding, bnb4, lstm, moe, qmoe, head_sink, linear_attention, causal_convolution]


def race(name: str, case: Case, folder: Path) -> Iterator[list[str]]:
    source = case.own.save(folder / "own.onnx", case.inputs)
    files = [source, *([case.plain.save(folder / "plain.onnx", case.inputs)] if case.plain else [])]
    for file in files:
        pliant.compile(file).save(file.with_suffix(".pliant"))
    megabytes = [f"{file.stat().st_size / 1e6:.1f}" for file in (source, source.with_suffix(".pliant"))]
    with (
        Runner(partial(engines.onnxruntime, source, 1)) as theirs,
        Runner(partial(engines.artifact, files[0].with_suffix(".pliant"), 1)) as ours,
        Runner(partial(engines.artifact, files[-1].with_suffix(".pliant"), 1)) as plain,
    ):
        runners = [theirs, ours, plain][: 1 + len(files)]
        for tokens in TOKENS:
            feed = case.feed(tokens)
            expected, got, *_ = (runner.outputs(feed) for runner in runners)
            turns = [[runner.turn() for runner in runners] for _ in range(TURNS)]
            times = [f"{median(each) * 1e6:,.0f}" for each in zip(*turns, strict=True)]
            yield [name, str(tokens), *[*times, "-"][:3], f"{engines.relative_error(got, expected):.0e}", *megabytes]


def main() -> None:
    print(machine(), end="\n\n")
    titles = ["ONNX Runtime (µs)", "Pliant (µs)", "Plain relative (µs)", "Difference", "File (MB)", "Artifact (MB)"]
    print(cells(["Case", "Tokens", *titles]), cells(["---"] + ["---:"] * (1 + len(titles))), sep="\n")
    for make in [case for case in CASES if case.__name__ in sys.argv[1:]] or CASES:
        with TemporaryDirectory() as folder:
            for row in race(make.__name__, make(), Path(folder)):
                print(cells(row), flush=True)


if __name__ == "__main__":
    main()
