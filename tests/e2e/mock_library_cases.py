"""The plans of cuBLASLt and cuDNN. test_mock_cuda.py runs these, with the mock on the loader's path."""

import json
from pathlib import Path

import pytest

import library_models
import pliant
from accelerators import run_python
from half_models import error_of
from library_models import masked_feed
from mock_device import counted, counts
from onnx_text import assert_same, model, reference_session, weights
from stored import products
from tunings import default_of, entry, infos_of, write_tuning

TARGET = "cuda:sm_90"
STORED = sorted((Path(__file__).parents[1] / "stored").glob("*/cuda.pliant"))


def test_new_sizes_need_a_plan_each_and_attention_a_kernel(monkeypatch):
    proto = library_models.bert(2)
    compiled = pliant.compile(proto, target=TARGET, precision="bf16", padding="keep")
    compiled.run(masked_feed("1" * 16))
    with counted() as growth:
        for length in (17, 18, 17):
            compiled.run(masked_feed("1" * length, "1" * length))
    # Two layers share the plans of their four matmuls and their attention.
    assert (growth["plans"], growth["compilations"], growth["attentions"]) == (2 * 5, 2, 3 * 2)

    monkeypatch.setenv("MOCK_CUDA_ALGORITHMS", "0")
    feed = masked_feed("1" * 19, "1" * 9 + "0" * 10)
    with counted() as growth:
        assert error_of(compiled.run(feed)["y"], reference_session(proto).run(None, feed)[0]) < 0.03
    assert growth["attentions"] == growth["matmuls"] == 0


def test_a_tuned_kernel_that_needs_scratch_does_not_stand_in_for_a_library(tmp_path, monkeypatch):
    w = weights(4096, 32) / 64
    proto = model("float[n, 4096] x", "y = MatMul(x, w)", w=w)
    (kernel,), (generated,) = (pliant.compile(proto, target=each).inspect()["kernels"] for each in (TARGET, "opencl"))
    split = next(str(info) for info in infos_of(generated) if info.lowering_config.split > 1)
    anywhere = pliant.CompilationInfo.parse(split.replace("index_bits = 32", "index_bits = 64"))
    tuned = entry(kernel, ({"rows": [2, 99]}, default_of(kernel["variants"][0])), anywhere)
    compiled = pliant.compile(proto, target=TARGET, tuning=write_tuning(tmp_path / "t.json", tuned))
    monkeypatch.setenv("MOCK_CUDA_ALGORITHMS", "0")
    x = weights(3, 4096)
    assert error_of(compiled.run({"x": x})["y"], x @ w) < 1e-5


def test_a_condition_that_every_query_meets_is_not_tested_for_each():
    body = """
        _length = Shape<start = 2, end = 3>(x)
        _count = Squeeze(_length)
        _positions = Range(zero, _count, one)
        _column = Unsqueeze(_positions, last)
        _every = GreaterOrEqual(_column, zero)
        _visible = And(_every, mask)
        y = Attention(x, x, x, _visible)
    """
    proto = model("float[b, 2, n, 16] x, bool[b, 1, 1, n] mask", body, opset=23, zero=0, one=1, last=[1])
    compiled = pliant.compile(proto, target=TARGET, precision="f16", dim_names="promise")
    costs = [each["flops"] for each in compiled.inspect()["kernels"] if each["device"] == "cpu"]
    assert costs
    assert not any("n*n" in cost for cost in costs)


def test_a_convolution_that_cudnn_compiles_serves_all_sizes():
    """With one output channel, its result is the model's as it lies, in f32."""
    proto = model("float[1, 8, n] x", "y = Conv(x, w)", w=weights(1, 8, 3))
    compiled = pliant.compile(proto, target=TARGET, precision="f16")
    with counted() as growth:
        for length in (5, 6, 7):
            feed = {"x": weights(1, 8, length)}
            assert error_of(compiled.run(feed)["y"], reference_session(proto).run(None, feed)[0]) < 0.01
    assert (growth["plans"], growth["compilations"], growth["convolutions"]) == (3, 1, 3)


@pytest.mark.parametrize(("version", "lengths", "compilations"), [(91900, 70, 64), (91001, 2, 0)])
def test_cudnn_compiles_only_so_many_attentions_and_none_if_it_is_faulty(version, lengths, compilations):
    script = f"""if True:
        import pliant, library_models, mock_device
        compiled = pliant.compile(library_models.bert(1), target="{TARGET}", precision="f16", padding="keep")
        for length in range({lengths}):
            compiled.run(library_models.masked_feed("1" * (16 + length)))
        print(mock_device.counts()["compilations"])
    """
    assert int(run_python("-c", script, MOCK_CUDA_CUDNN_VERSION=version, MOCK_CUDA_IDLE=1)) == compilations


def test_plans_are_bounded_and_those_in_use_stay(monkeypatch):
    monkeypatch.setenv("MOCK_CUDA_IDLE", "1")
    compiled = pliant.compile(model("float[1, 2, n] x", "y = Conv(x, w)", w=weights(2, 2, 1)), target=TARGET)
    x, before = weights(1, 2, 700), counts()
    for length in range(2, 700):
        compiled.run({"x": x[..., :length]})
        compiled.run({"x": x[..., :1]})
    assert counts()["plans"] - before["plans"] == 699
    assert counts()["live_plans"] - before["live_plans"] <= 512 + 1


@pytest.mark.parametrize(("node", "generator"), [("MatMul", "cublaslt"), ("Conv", "cudnn")])
@pytest.mark.parametrize(("algorithm", "rank"), [(2, 2), (9, 0)])
def test_a_tuned_algorithm_is_the_one_that_runs(node, generator, algorithm, rank, tmp_path, monkeypatch):
    monkeypatch.setenv("MOCK_CUDA_IDLE", "1")
    proto = model("float[2, 1, 4] x", f"y = {node}(x, w)", w=weights(1, 4, 1) if node == "MatMul" else weights(1, 1, 3))
    (kernel,) = pliant.compile(proto, target=TARGET).inspect()["kernels"]
    info = pliant.CompilationInfo(
        pliant.LoweringConfig(algorithm=algorithm), pliant.TranslationInfo(generator=generator)
    )
    entry = {"signature": kernel["signature"], "target": TARGET, "variants": [{"compilation_info": str(info)}]}
    (tmp_path / "tuning.json").write_text(json.dumps({"format": "pliant-tuning", "version": 1, "kernels": [entry]}))
    with counted() as growth:
        pliant.compile(proto, target=TARGET, tuning=tmp_path / "tuning.json").run({"x": weights(2, 1, 4)})
    assert (growth["plans"], counts()["last_rank"]) == (1, rank)


@pytest.mark.parametrize("artifact", STORED, ids=lambda path: path.parent.name)
def test_the_calls_and_the_tuning_files_of_earlier_releases(artifact, monkeypatch):
    proto, feed = products()
    expected = reference_session(proto).run(["y"], feed)[0]
    with monkeypatch.context() as patch:
        # Its kernels are machine code, which the mock can only pretend to load.
        patch.setenv("MOCK_CUDA_IDLE", "1")
        loaded = pliant.load(artifact)
    for compiled in (loaded, pliant.compile(proto, target=TARGET, tuning=artifact.with_suffix(".json"))):
        with counted() as growth:
            assert_same(compiled.run(feed)["y"], expected)
        assert (growth["matmuls"], growth["convolutions"]) == (1, 1)
