"""The compiler's configuration types in Python, and that every configuration is either refused or right."""

import pickle
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pliant
from engine_models import OFFLOADED
from onnx_text import assert_matches_reference, model, sizes, weights
from pliant import CompilationInfo, LoweringConfig, TranslationInfo
from tunings import default_of, entry, write_tuning

TEXT = (
    "#pliant.compilation_info<lowering_config = {register_tile = [6, 4], cache_tile = [96, 512], packing = constant, "
    "unroll = 2}, translation_info = {generator = contraction, vector_width = 16}>"
)


def test_construct_read_compare_print_and_parse():
    config = LoweringConfig([6, 4], cache_tile=(96, 512), packing="constant", unroll=2)
    info = CompilationInfo(config, TranslationInfo("contraction", vector_width=16))
    assert str(info) == TEXT
    assert info == CompilationInfo.parse(TEXT) == pickle.loads(pickle.dumps(info))
    assert {info: 1}[CompilationInfo.parse(TEXT)] == 1
    assert (info.lowering_config, info.translation_info.generator) == (config, "contraction")
    assert (config.register_tile, config.packing, config.prefetch, config.unroll) == ((6, 4), "constant", "none", 2)
    assert config.replace(unroll=1) == LoweringConfig([6, 4], [96, 512], packing="constant") != config
    assert info not in (TEXT, None)
    with pytest.raises(AttributeError):
        config.unroll = 4


@settings(derandomize=True, max_examples=50, database=None)
@given(
    st.builds(
        LoweringConfig,
        register_tile=st.lists(st.integers(-(2**63), 2**63 - 1), max_size=3),
        lookahead=st.integers(-5, 5),
        packing=st.sampled_from(["none", "kept"]),
        order=st.sampled_from(["rows", "columns"]),
        epilogue=st.sampled_from(["staged", "fetched", "direct"]),
    ),
    st.builds(
        TranslationInfo,
        generator=st.sampled_from(["loops", "depthwise", "depth_first", "gpu_loops", "cudnn"]),
        index_bits=st.integers(0, 64),
        thread_split=st.sampled_from(["auto", "none", "all"]),
    ),
)
def test_the_text_round_trips(config, translation):
    assert LoweringConfig.parse(str(config)) == config
    assert TranslationInfo.parse(str(translation)) == translation


@pytest.mark.parametrize(
    ("make", "error", "reason"),
    [
        (lambda: CompilationInfo(LoweringConfig([0], [1, 1]), TranslationInfo()), pliant.CompileError, "register_tile"),
        (lambda: CompilationInfo.parse(TEXT.replace("= 16", "= 5")), pliant.CompileError, "vector_width is 5"),
        (lambda: CompilationInfo.parse(TEXT.replace("= 2}", "= 2, unroll = 4}")), pliant.CompileError, "malformed"),
        (
            lambda: CompilationInfo(LoweringConfig([1], [1, 1], unroll=2), TranslationInfo()),
            pliant.CompileError,
            "loops takes no unroll",
        ),
        (lambda: LoweringConfig(packing="konstant"), pliant.CompileError, "nearest is 'constant'"),
        (lambda: LoweringConfig(unrol=2), TypeError, "nearest is 'unroll'"),
        (lambda: LoweringConfig(register_tile=6), TypeError, "list of integers"),
    ],
)
def test_what_is_illegal_is_refused_with_the_reason(make, error, reason):
    with pytest.raises(error, match=reason):
        make()


LAYERS = """
    _gate = MatMul(x, v)
    _up = MatMul(x, w)
    _open = Sigmoid(_gate)
    gated = Mul(_open, _up)
    _across = Transpose<perm = [1, 0]>(gated)
    _square = MatMul(gated, _across)
    _back = MatMul(_square, x)
    residual = Add(_back, x)
    normal = LayerNormalization(residual, scale)
    turned = Transpose<perm = [1, 0]>(normal)
    sums = ReduceSum(x, first)
"""
IMAGES = """
    _wide = Conv<pads = [1, 1, 1, 1]>(x, square)
    _added = Add(_wide, x)
    _expanded = Conv(_added, point)
    _active = Relu(_expanded)
    y = Conv<group = 96, pads = [1, 1, 1, 1]>(_active, thin)
"""
SUBJECTS = [
    OFFLOADED["network"][:2],
    (
        model("float[n, 40] x", LAYERS, v=weights(40, 70) / 6, w=weights(70, 40).T / 6, scale=weights(40), first=[0]),
        sizes("n", (1,), (13,), (37,)),
    ),
    (
        model(
            "float[n, 32, h, w] x",
            IMAGES,
            square=weights(32, 32, 3, 3) / 170,
            point=weights(96, 32, 1, 1) / 6,
            thin=weights(96, 1, 3, 3) / 3,
        ),
        sizes("n h w", (1, 1, 2), (2, 9, 21)),
    ),
]


def mutated(info, choose):
    """With a few fields changed to anything that the validator takes."""
    config, translation = info.lowering_config, info.translation_info
    changes = {
        "register_tile": [choose([1, 2, 3, 5]) for _ in config.register_tile],
        "cache_tile": [choose([1, 2, 4, 7, 33, size]) for size in config.cache_tile],
        "vector_axis": choose([0, 0, 1, 2, 5]),
        "packing": choose([config.packing, "scratch"]),
        "prefetch": choose(["none", "left", "right"]),
        "lookahead": choose([0, 8]),
        "unroll": choose([1, 2, 3]),
        "order": choose(["rows", "columns"]),
        "epilogue": choose(["staged", "fetched", "direct"]),
    }
    translation = translation.replace(vector_width=choose([2, 4, 8, 16]), thread_split=choose(["auto", "none", "all"]))
    for name, value in changes.items():
        try:
            info = CompilationInfo(info.lowering_config.replace(**{name: value}), translation)
        except pliant.CompileError:
            continue
    return info


@pytest.mark.parametrize("seed", range(12))
def test_any_configuration_is_refused_by_name_or_right(seed, tmp_path, monkeypatch):
    monkeypatch.setenv("PLIANT_GUARD_PAGES", "1")
    proto, runs = SUBJECTS[seed % len(SUBJECTS)]
    choose = random.Random(seed).choice
    kernels = {kernel["signature"]: kernel for kernel in pliant.compile(proto).inspect()["kernels"]}
    entries = {name: entry(kernel, mutated(default_of(kernel), choose)) for name, kernel in kernels.items()}
    while entries:
        try:
            assert_matches_reference(proto, runs, tuning=write_tuning(tmp_path / "t.json", *entries.values()))
            return
        except pliant.CompileError as error:
            (named,) = (name for name in entries if f"'{name}': illegal compilation_info" in str(error))
            del entries[named]
    pytest.fail("every configuration was refused")
