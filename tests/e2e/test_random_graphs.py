"""Random programs, each compiled once and compared with the interpreter at several shapes.

PLIANT_RANDOM_GRAPHS=1000 tries more of them, and PLIANT_RANDOM_GRAPHS=1000:2000 another range of seeds.
"""

import os

import numpy as np
import pytest

import pliant
from graph_ir import interpret
from random_graph import RUNS, RandomGraph

SEEDS = range(*map(int, os.environ.get("PLIANT_RANDOM_GRAPHS", "40").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_kernels_agree_with_the_interpreter(seed, tmp_path):
    graph = RandomGraph(seed)
    source = graph.program.write(tmp_path, [output.tensor for output in graph.outputs])
    artifact = tmp_path / "program.pliant"
    pliant.compile(source, target="cpu:x86-64-v3" if seed % 3 == 0 else "cpu").save(artifact)
    models = [pliant.load(artifact, threads=threads) for threads in (1, 2)]

    for run in range(RUNS):
        arrays = graph.inputs(run)
        where = f"{source} at { {symbol.text: symbol.values[run] for symbol in graph.symbols} }"
        serial, parallel = (model.run(graph.program.feed(arrays)).values() for model in models)
        for output, expected, one, two in zip(graph.outputs, interpret(source, arrays), serial, parallel, strict=True):
            assert np.isfinite(expected).all(), f"the generator lost track of its bounds in {where}"
            np.testing.assert_allclose(one, expected, rtol=0, atol=output.error, err_msg=where, strict=True)
            assert one.tobytes() == two.tobytes(), f"the thread count changes the bits of {where}"
