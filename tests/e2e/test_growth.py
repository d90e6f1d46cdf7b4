"""The code for a model grows no faster than the model."""

import numpy as np
import pytest

import pliant
from accelerators import TARGETS
from onnx_text import assert_matches_reference, assert_same, model, sizes, weights
from tunings import changed, default_of, entry, infos_of, write_tuning

WIDTH = 16
# Each makes _in{i}, the input of step i.
READS = {
    "gather": "_in{i} = Gather<axis = 1>(x, at{i})",
    "from the end": "_in{i} = Gather<axis = 1>(x, back{i})",
    "slice": "_row{i} = Slice(x, start{i}, start{next}, one) \n _in{i} = Squeeze(_row{i}, one)",
    "split": "_in{i} = Squeeze(_part{i}, one)",
    "flat": "_in{i} = Slice(_flat, offset{i}, offset{next}, one)",
    "lookup": "_id{i} = Gather<axis = 1>(ids, at{i}) \n _in{i} = Gather(table, _id{i})",
}
GATED_STEP = """
    _m{i} = MatMul(_h{i}, w)
    _a{i} = Add(_m{i}, _in{i})
    _gate{i} = Sigmoid(_a{i})
    _n{i} = MatMul(_gate{i}, v)
    _new{i} = Tanh(_n{i})
    _h{next} = Add(_new{i}, _in{i})
"""


def unrolled(read, steps):
    parts = ", ".join(f"_part{i}" for i in range(steps))
    lines = [
        "_h0 = Identity(h)",
        "_flat = Flatten(x)",
        f"{parts} = Split<axis = 1, num_outputs = {steps}>(x)" if read == "split" else "",
        *(f"{READS[read]} {GATED_STEP}".format(i=i, next=i + 1) for i in range(steps)),
        f"y = Identity(_h{steps})",
    ]
    constants = {"w": weights(WIDTH, WIDTH) / 8, "v": weights(WIDTH, WIDTH).T / 8, "table": weights(10, WIDTH)}
    for i in range(steps + 1):
        constants |= {f"at{i}": i, f"back{i}": -1 - i, f"start{i}": [i], f"offset{i}": [i * WIDTH]}
    length = "t" if read == "from the end" else steps
    inputs = f"float[n, {length}, {WIDTH}] x, int64[n, {steps}] ids, float[n, {WIDTH}] h"
    return model(inputs, "\n".join(lines), one=[1], **constants)


def count_kernels(compiled):
    return len({kernel["name"] for kernel in compiled.inspect()["kernels"]})


@pytest.mark.parametrize("read", READS)
def test_unrolled_steps_share_their_kernels(read):
    compiled = assert_matches_reference(unrolled(read, 12), sizes("n t", (1, 12), (5, 14)), dim_names="promise")
    assert count_kernels(compiled) <= 4


@pytest.mark.parametrize(
    "options", [{"host_target": "llvm"}, {"host_target": "emitc"}, {"target": TARGETS[0]}], ids=str
)
def test_each_launch_gets_its_own_offset(options):
    # So many launches that a native program is divided into several functions.
    compiled = assert_matches_reference(unrolled("from the end", 130), sizes("n t", (2, 133)), **options)
    assert count_kernels(compiled) <= 4


@pytest.mark.parametrize("host_target", ["executor", "llvm"])
def test_a_shared_kernel_names_the_step_that_failed(host_target):
    compiled = pliant.compile(unrolled("lookup", 6), host_target=host_target)
    feed = {"x": weights(1, 6, WIDTH), "ids": np.int64([[0, 1, 2, 3, 77, 5]]), "h": weights(1, WIDTH)}
    with pytest.raises(pliant.InputError, match=r"index 77 .* Gather \(node 'in4'\)"):
        compiled.run(feed)


def test_an_entry_for_one_step_tunes_the_shared_kernel(tmp_path):
    def first_kernel(steps, **options):
        body = "\n".join(f"_in{i} = Gather(x, at{i}) \n y{i} = MatMul(_in{i}, w)" for i in range(steps))
        proto = model("float[9, n, 32] x", body, w=weights(32, 32), **{f"at{i}": i for i in range(steps)})
        return pliant.compile(proto, **options).inspect()["kernels"][0]

    alone = first_kernel(1)
    other = changed(default_of(alone), unroll=3)
    shared = first_kernel(9, tuning=write_tuning(tmp_path / "t.json", entry(alone, other)))
    assert shared["signature"] != alone["signature"]
    assert infos_of(shared)[0] == other


def test_many_inputs_with_unnamed_axes():
    """Were the work to double with each input, this would not end."""
    names = [f"x{i}" for i in range(40)]
    inputs = ", ".join(f"float[?, ?] {name}" for name in names)
    compiled = pliant.compile(model(inputs, f"y = Sum({', '.join(names)})"))
    for shapes in ([(1, 1), (3, 1), (1, 21), (3, 21)], [(1, 1)] * 3 + [(2, 5)], [(4, 17)], [(1, 1), (0, 1)]):
        feed = {name: weights(*shapes[i % len(shapes)]) + i for i, name in enumerate(names)}
        assert_same(compiled.run(feed)["y"], sum(feed.values()))


@pytest.mark.parametrize("options", [{}, {"host_target": "emitc"}, {"target": TARGETS[0]}], ids=str)
def test_steps_that_differ_in_a_scalar_share_their_kernels(options):
    step = """
        _m{i} = MatMul(_h{i}, w)
        _scaled{i} = Mul(_m{i}, scale{i})
        _h{next} = Sub(_scaled{i}, shift{i})
        _row{i} = Gather<axis = 1>(x, at{i})
        y{i} = Div(_row{i}, scale{i})
    """
    constants = {"w": weights(WIDTH, WIDTH) / 8}
    for i in range(6):
        constants |= {f"scale{i}": 1.1 + i / 8, f"shift{i}": 0.3 - i, f"at{i}": i}
    body = "_h0 = Identity(h)" + "".join(step.format(i=i, next=i + 1) for i in range(6)) + "z = Identity(_h6)"
    proto = model(f"float[n, 6, {WIDTH}] x, float[n, {WIDTH}] h", body, **constants)
    assert count_kernels(assert_matches_reference(proto, sizes("n", (1,), (9,)), **options)) == 2


@pytest.mark.parametrize("target", ["cpu", TARGETS[0]])
def test_a_concat_of_many_unrelated_lengths_is_written_a_few_parts_at_a_time(target):
    names = [f"x{i}" for i in range(40)]
    inputs = ", ".join(f"float[?, ?] {name}" for name in names)
    compiled = pliant.compile(model(inputs, f"y = Concat<axis = 1>({', '.join(names)})"), target=target)
    assert len(compiled.inspect()["kernels"]) == 3
    for rows, lengths in ((3, [1, 0, 21, 5]), (1, [17]), (2, [0] * 16 + [2])):
        feed = {name: weights(rows, lengths[i % len(lengths)]) + i for i, name in enumerate(names)}
        assert_same(compiled.run(feed)["y"], np.concatenate(list(feed.values()), axis=1))
