"""What only the mock device can be made to do. test_mock_cuda.py runs these, with the mock on the loader's path."""

import ctypes
import gc

import numpy as np
import pytest

import pliant
from accelerators import LOAD, MOCK_CUDA, run_python
from engine_models import OFFLOADED
from half_models import ROUNDOFF, error_of
from mock_device import MOCK, address_of, counts
from onnx_text import assert_matches_reference, model, sizes, weights

TARGET = "cuda:sm_90"


def products(rows="n"):
    body = "_p = MatMul(x, w) \n y = Relu(_p) \n z = Conv(x, filter)"
    return model(f"float[{rows}, 32, 16] x", body, w=weights(16, 16) / 4, filter=weights(32, 32, 3) / 10)


@pytest.mark.parametrize(
    ("nvrtc", "machine", "message"),
    [
        (
            13,
            {"DRIVER": 12040, "CUDNN": 12000},
            "CUDA 12.4, which is too old for this model's kernels: install one for CUDA 13 (580",
        ),
        (12, {"DRIVER": 11080}, "CUDA 11.8, which is too old for Pliant"),
        (12, {"DRIVER": 12040}, "too old for the cuDNN that is installed"),
        (13, {"LOAD_STATUS": 222}, "is older than the NVRTC that compiled them"),
    ],
)
def test_a_driver_that_is_too_old_gets_the_blame(nvrtc, machine, message, tmp_path, monkeypatch):
    monkeypatch.setenv("MOCK_CUDA_NVRTC", str(nvrtc))
    pliant.compile(products(), target=TARGET, cache_dir="off").save(tmp_path / "m.pliant")
    assert message in run_python("-c", LOAD, tmp_path / "m.pliant", **{f"MOCK_CUDA_{k}": v for k, v in machine.items()})


def test_a_driver_for_cuda_12_gets_its_own_libraries(tmp_path, monkeypatch):
    monkeypatch.setenv("MOCK_CUDA_NVRTC", "12")
    pliant.compile(products(), target=TARGET, cache_dir="off").save(tmp_path / "m.pliant")
    # This one opens, and has none of cuBLASLt's functions.
    (tmp_path / "libcublasLt.so.13").symlink_to(MOCK_CUDA.parent / "lib/libpliant.so")
    machine = {"MOCK_CUDA_DRIVER": 12040, "MOCK_CUDA_CUDNN": 12000, "LD_LIBRARY_PATH": f"{tmp_path}:{MOCK_CUDA}"}
    assert run_python("-c", LOAD, tmp_path / "m.pliant", **machine) == ""


@pytest.mark.parametrize(
    ("machine", "rows", "options", "uses_cudnn"),
    [
        ({"WORKSPACE": 48 << 20}, "n", {}, True),
        ({"WORKSPACE": 1 << 40}, "n", {}, False),
        ({"ALGORITHMS": 0}, "3", {"host_target": "llvm"}, False),
    ],
)
def test_generated_code_stands_in_for_a_library(machine, rows, options, uses_cudnn, monkeypatch):
    for name, value in machine.items():
        monkeypatch.setenv(f"MOCK_CUDA_{name}", str(value))
    before = counts()["convolutions"]
    assert_matches_reference(products(rows), sizes("n", (3,)), target=TARGET, **options)
    assert (counts()["convolutions"] > before) == uses_cudnn


def test_a_workspace_beyond_the_memory_limit_is_not_taken(tmp_path, monkeypatch):
    monkeypatch.setenv("MOCK_CUDA_WORKSPACE", str(2 << 20))
    pliant.compile(products(), target=TARGET).save(tmp_path / "m.pliant")
    before = counts()["convolutions"]
    pliant.load(tmp_path / "m.pliant", memory_limit=1 << 20).run({"x": weights(3, 32, 16)})
    assert counts()["convolutions"] == before


def test_a_freed_output_is_not_reused_while_another_stream_reads_it():
    compiled, x = pliant.compile(model("float[n] x", "y = Neg(x)"), target=TARGET), weights(64)
    stream, pinned, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t(x.nbytes)
    output = compiled.run_on_device({"x": x})["y"]
    MOCK.cuCtxPushCurrent_v2(None)
    MOCK.cuStreamCreate(ctypes.byref(stream), 1)
    MOCK.cuMemAllocHost_v2(ctypes.byref(pinned), size)
    MOCK.cuMemcpyDtoHAsync_v2(pinned, address_of(output), size, stream)
    del output
    compiled.run_on_device({"x": 2 * x})
    MOCK.cuStreamSynchronize(stream)
    MOCK.cuCtxPopCurrent_v2(None)
    np.testing.assert_array_equal(np.frombuffer(ctypes.string_at(pinned, x.nbytes), np.float32), -x)


def test_asking_for_the_providers_leaves_cuda_to_a_forked_child():
    script = """if True:
        import os, pliant
        from small_models import layers
        providers = pliant.get_available_providers()
        if os.fork() == 0:
            session = pliant.InferenceSession(layers().SerializeToString(), providers=providers)
            print(session.get_providers(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert "CUDAExecutionProvider" in run_python("-c", script)


def offloaded(tmp_path, **options):
    pliant.compile(model("float[n] x", "y = Neg(x)"), offload="tensorrt", dims={"n": (1, 9)}).save(
        tmp_path / "m.pliant"
    )
    return pliant.load(tmp_path / "m.pliant", **options)


def test_an_engines_memory_is_released(tmp_path):
    compiled = offloaded(tmp_path)
    gc.collect()
    compiled.release_memory()
    before = MOCK.mockAllocatedBytes()
    compiled.run({"x": weights(3)})
    assert MOCK.mockAllocatedBytes() > before + (1 << 20)
    compiled.release_memory()
    assert MOCK.mockAllocatedBytes() < before + (1 << 16)


def test_an_engines_memory_counts_towards_the_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("MOCK_CUDA_ACTIVATIONS", str(2 << 20))
    with pytest.raises(pliant.LimitError, match="memory limit"):
        offloaded(tmp_path, memory_limit=1 << 20).run({"x": weights(3)})


@pytest.mark.parametrize(
    ("name", "target"), [("reshape", "cpu"), ("selection", "cpu"), ("movement", "cpu"), ("diamond", ["cpu", TARGET])]
)
def test_a_cluster_that_the_engine_refuses_runs_on_pliants_kernels(name, target, monkeypatch, capfd):
    monkeypatch.setenv("MOCK_CUDA_REFUSES", "1")
    proto, runs, options = OFFLOADED[name]
    assert_matches_reference(proto, runs, target=target, offload="tensorrt", **options)
    assert "the mock refuses the cluster" in capfd.readouterr().err


def test_the_f32_part_of_a_refused_cluster_stays_f32(monkeypatch):
    monkeypatch.setenv("MOCK_CUDA_REFUSES", "1")
    body = "_a = MatMul(x, half) \n _wide = Cast<to = 1>(_a) \n _b = MatMul(_wide, large) \n y = MatMul(_b, w)"
    w, feed = weights(32, 32) / 6, {"x": (weights(4, 32) * 300).astype(np.float16)}
    proto = model("float16[4, 32] x", body, half=w.astype(np.float16), large=w * 1000, w=w)
    got = pliant.compile(proto, target=TARGET, offload="tensorrt").run(feed)["y"]
    assert error_of(got, pliant.compile(proto).run(feed)["y"]) < 2 * ROUNDOFF["f16"]


@pytest.mark.parametrize(("side", "is_offloaded"), [(316, True), (317, False)])
def test_a_pool_that_tensorrt_rejects_stays_outside(side, is_offloaded):
    proto = model("float[1, 1, 320, 320] x", f"y = MaxPool<kernel_shape = [{side}, {side}]>(x)")
    assert bool(pliant.compile(proto, offload="tensorrt").inspect()["engines"]) == is_offloaded
