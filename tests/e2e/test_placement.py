"""Where nodes and values go. Nothing here opens a device."""

import onnx
import pytest

import pliant
from host_programs import program
from onnx_text import model
from small_models import cli, layers, lookup

BOTH = [["cpu", "opencl"], ["opencl", "cpu"]]


def placed(proto, **options):
    """Each kernel's device and nodes, once it is seen to be built for that device alone, and the transfers."""
    description = pliant.compile(proto, **options).inspect()
    for kernel in description["kernels"]:
        for variant in kernel["variants"]:
            assert variant["target"].partition(":")[0] == kernel["device"]
            is_for_cpu = not any(f"generator = {kind}" in variant["compilation_info"] for kind in ("gpu_", "cu"))
            assert is_for_cpu == (kernel["device"] == "cpu")
    transfers = [(each["value"], each["from"], each["to"]) for each in description["transfers"]]
    return [(kernel["device"], *kernel["nodes"]) for kernel in description["kernels"]], transfers


@pytest.mark.parametrize("target", [*BOTH, "opencl"])
@pytest.mark.parametrize("place", [{}, {"*": "opencl"}])
def test_wholly_on_the_accelerator(target, place):
    kernels, transfers = placed(layers(), target=target, place=place)
    assert kernels == [("opencl", "first", "relu"), ("opencl", "second")]
    assert transfers == [("x", "host", "device"), ("y", "device", "host")]


@pytest.mark.parametrize("target", BOTH)
def test_wholly_on_the_cpu(target):
    assert placed(layers(), target=target, place={"*": "cpu"}) == ([("cpu", "first", "relu"), ("cpu", "second")], [])


@pytest.mark.parametrize("target", BOTH)
def test_nothing_fuses_across_devices(target):
    kernels, transfers = placed(layers(), target=target, place={"rel?": "cpu"})
    assert kernels == [("opencl", "first"), ("cpu", "relu"), ("opencl", "second")]
    assert [(value, to) for value, _, to in transfers] == [
        ("x", "device"),
        ("product", "host"),
        ("hidden", "device"),
        ("y", "host"),
    ]


@pytest.mark.parametrize("target", BOTH)
def test_the_same_op_on_both_devices(target):
    kernels, _ = placed(model("float[n] x", "a = Exp(x) \n b = Exp(x)"), target=target, place={"b": "cpu"})
    assert sorted(kernels) == [("cpu", "b"), ("opencl", "a")]


def test_the_closest_pattern_wins_in_either_order():
    pins = [("*", "opencl"), ("s*", "cpu"), ("*r*", "cpu"), ("relu", "opencl")]
    for place in (pins, pins[::-1]):
        assert [kernel[0] for kernel in placed(layers(), target=BOTH[0], place=dict(place))[0]] == [
            "cpu",
            "opencl",
            "cpu",
        ]


def test_a_name_is_its_own_pattern():
    proto = model("float[n] x", "a = Exp(x) \n b = Neg(a)")
    proto.graph.node[0].name = "layer[0]=exp"
    assert placed(proto, target=BOTH[0], place={"layer[0]=exp": "cpu"})[0] == [("cpu", "layer[0]=exp"), ("opencl", "b")]


def test_a_node_that_folds_away_can_be_named():
    proto = model("float[n, 2] x", "_shape = Shape(x) \n y = Expand(one, _shape)", one=1.0)
    assert placed(proto, target=BOTH[0], place={"shape": "cpu"})[0] == [("opencl", "y")]


def test_two_accelerators_meet_on_the_host():
    kernels, transfers = placed(layers(), target=["opencl", "cuda:sm_90"], place={"relu": "opencl"})
    assert kernels == [("cuda", "first"), ("opencl", "relu"), ("cuda", "second")]
    assert transfers[1:3] == [("product", "device", "host"), ("product", "host", "device")]


def test_only_sorting_compaction_and_shape_arithmetic_stay_unasked():
    body = """
        _positive = Greater(x, zero)
        _where = NonZero(_positive)
        _top, _places = TopK(x, two)
        _count = Cast<to = 7>(amount)
        _zeros = ConstantOfShape(_count)
        a = Neg(_where)
        b = Exp(_top)
        c = Cos(_zeros)
    """
    kernels, transfers = placed(model("float[n] x, float[1] amount", body, zero=0.0, two=[2]), target="opencl")
    assert sorted(kernel[1:] for kernel in kernels if kernel[0] == "cpu") == [("count",), ("top",), ("where",)]
    assert "amount" not in [value for value, _, _ in transfers]


def test_a_loop_on_one_device_copies_nothing_in_its_trips():
    _, transfers = placed(program("loops")[0], target="opencl")
    assert [value for value, _, _ in transfers] == ["x", "grown", "sums"]


@pytest.mark.parametrize("name", ["network", "data", "loops"])
def test_nvrtc_takes_the_same_text(name):
    kernels, _ = placed(program(name)[0], target="cuda:sm_90", place={"*": "cuda"})
    assert {kernel[0] for kernel in kernels} == {"cuda"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "opencl", "place": {"embd": "opencl"}}, "matches no node; the nearest is 'embed'"),
        ({"place": {"*": "opencl"}}, "the device opencl has no target"),
        ({"target": "opencl", "place": {"embed": "cuda"}}, "the device cuda has no target"),
        ({"target": "opencl", "place": {"embed": "cpu"}}, "the device cpu has no target"),
        ({"place": {"*": "gpu"}}, "there is no device 'gpu'"),
        ({"target": "cuda"}, "such as cuda:sm_90"),
        ({"target": "cuda:sm_12"}, "cannot compile for cuda:sm_12"),
        ({"target": ["cuda:sm_80", "cuda:sm_90"]}, "are for one device"),
        ({"offload": "tensorRT"}, "the nearest is 'tensorrt'"),
        ({"target": "opencl", "export": "never-written"}, "an export runs on the CPU alone"),
    ],
)
def test_what_is_wrong_is_named(options, message):
    with pytest.raises(pliant.CompileError, match=message):
        pliant.compile(lookup(), **options)


@pytest.mark.parametrize("stage", ["import", "optimize", "plan", "configure", "kernel", "host"])
def test_the_ir_can_be_resumed_after_any_stage(stage, tmp_path):
    onnx.save(program("network")[0], tmp_path / "m.onnx")
    targets, pins = ["--target=cpu:x86-64-v3", "--target=opencl"], ["--place=pooled=cpu"]
    cli("compile", tmp_path / "m.onnx", *targets, *pins, "--stop-after", stage, "-o", tmp_path / "m.mlir")
    direct = placed(tmp_path / "m.onnx", target=["cpu:x86-64-v3", "opencl"], place="pooled=cpu")
    assert (
        placed(
            tmp_path / "m.mlir", target=["cpu:x86-64-v3", "opencl"], place="pooled=cpu" if stage == "import" else None
        )
        == direct
    )
    if stage == "plan":
        assert (
            "which has no --target" in cli("compile", tmp_path / "m.mlir", "-o", tmp_path / "m.pliant", status=1).stderr
        )
