"""Races Pliant inside PyTorch and JAX against each one's own compiler, and prints a Markdown table.

Pliant compiles each model once, for three shapes. The exit status is 1 if it compiles again, or if an answer is wrong.
"""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bench import table
from bench.arguments import positive
from bench.engines import Run, relative_error
from bench.turns import EngineError, Runner
from bench.workloads import Array, Feed, Shape, image, text

TOLERANCE = 1e-4


def in_pytorch(name: str, backend: str | None, threads: int) -> Run:
    import timm
    import torch
    import transformers as hf

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    module = (
        hf.AutoModel.from_pretrained("google-bert/bert-base-uncased")
        if name == "bert"
        else timm.create_model("resnet18.a1_in1k", pretrained=True)
    )
    # Inductor gets its best case: frozen weights, and code for each shape.
    settings = {"dynamic": True} if backend == "pliant" else {"dynamic": False, "options": {"freezing": True}}
    model = torch.compile(module.eval(), backend=backend, fullgraph=True, **settings) if backend else module.eval()
    torch._dynamo.config.error_on_recompile = backend == "pliant"

    def run(feed: Feed) -> list[Array]:
        output = model(*map(torch.from_numpy, feed.values()))
        return [(output if name == "resnet" else output.last_hidden_state).numpy()]

    return run


def jax_function(name: str) -> tuple[Callable[..., Any], str]:
    """With seeded weights. Also gives the shape of its argument."""
    import jax
    import jax.numpy as jnp

    random = np.random.default_rng(0)

    def weight(*shape: int) -> Array:
        return random.standard_normal(shape, np.float32) / np.float32(np.prod(shape[:-1]) ** 0.5)

    table, layers = (
        weight(1000, 384),
        [[weight(384, 1152), weight(384, 384), weight(384, 1536), weight(1536, 384)] for _ in range(6)],
    )
    stages = [[weight(3, 3, a, b), weight(3, 3, b, b), weight(3, 3, b, b)] for a, b in ((3, 64), (64, 128), (128, 256))]
    head = weight(256, 1000)

    def transformer(input_ids: Any) -> Any:
        x = jnp.asarray(table)[input_ids]
        for qkv, out, up, down in layers:
            q, k, v = (part.reshape(*input_ids.shape, 12, 32) for part in jnp.split(jax.nn.standardize(x) @ qkv, 3, -1))
            x += jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ out
            x += jax.nn.gelu(jax.nn.standardize(x) @ up) @ down
        return x

    def cnn(pixel_values: Any) -> Any:
        conv = partial(jax.lax.conv_general_dilated, padding="SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        x = pixel_values.transpose(0, 2, 3, 1)
        for reduce, first, second in stages:
            x = jax.nn.relu(conv(x, reduce, (2, 2)))
            x = jax.nn.relu(x + conv(jax.nn.relu(conv(x, first, (1, 1))), second, (1, 1)))
        return x.mean((1, 2)) @ head

    return (transformer, "batch, seq") if name == "transformer" else (cnn, "batch, 3, height, width")


def in_jax(name: str, uses_pliant: bool, threads: int) -> Run:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    import jax

    import pliant

    function, shapes = jax_function(name)
    port, dtype = ("input_ids", np.int32) if name == "transformer" else ("pixel_values", np.float32)
    if uses_pliant:
        model = pliant.from_jax(function, jax.ShapeDtypeStruct(jax.export.symbolic_shape(shapes), dtype))
        return lambda feed: list(model.run({port: feed[port].astype(dtype, copy=False)}).values())
    jitted = jax.jit(function)
    return lambda feed: [np.asarray(jitted(feed[port].astype(dtype, copy=False)))]


@dataclass(frozen=True)
class Contest:
    feed: Callable[..., Feed]
    shapes: list[Shape]
    ours: Callable[[int], Run]
    theirs: Callable[[int], Run]
    reference: Callable[[int], Run]


def contests() -> dict[str, Contest]:
    # Dynamo takes a size of 1 for a constant, so the batches are of 2 or more.
    texts: list[Shape] = [(2, 16), (4, 37), (2, 128)]
    images: list[Shape] = [(2, 224, 192), (4, 160, 160), (3, 97, 130)]
    found = {}
    for name, feed, shapes in (("bert", text, texts), ("resnet", image, images)):
        found[name] = Contest(
            feed, shapes, *(partial(in_pytorch, name, backend) for backend in ("pliant", "inductor", None))
        )
    for name, feed, shapes in (("transformer", text, texts), ("cnn", image, images)):
        found[name] = Contest(feed, shapes, *(partial(in_jax, name, ours) for ours in (True, False, False)))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(contests()), default=list(contests()))
    parser.add_argument("--threads", type=positive, default=table.cores(), metavar="N")
    arguments = parser.parse_args()
    names = [table.OURS, "Inductor or XLA"]
    print(table.header(names), flush=True)
    for name in arguments.models:
        contest = contests()[name]
        with ExitStack() as stack:
            *rivals, reference = (
                stack.enter_context(Runner(partial(engine, arguments.threads)))
                for engine in (contest.ours, contest.theirs, contest.reference)
            )
            for shape in contest.shapes:
                expected = reference.outputs(feed := contest.feed(*shape))
                errors = [relative_error(runner.outputs(feed), expected) for runner in rivals]
                if not max(errors) <= TOLERANCE:
                    raise EngineError(f"an answer on {name} is wrong, with relative errors of {errors}")
                turns = zip(*([runner.turn() for runner in rivals] for _ in range(5)), strict=True)
                row = table.Row(name, shape, arguments.threads, dict(zip(names, map(list, turns), strict=True)))
                print(table.line(row, names, names[1:]), f"error {errors[0]:.0e}", flush=True)
    print(f"\n{table.machine()}.")


if __name__ == "__main__":
    try:
        main()
    except EngineError as failure:
        sys.exit(f"error: {failure}")
