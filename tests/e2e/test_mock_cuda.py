"""The CUDA path on a device made of the CPU, and what a user is told where a part of CUDA or OpenCL is missing."""

import shutil
import subprocess

import pytest

import pliant
from accelerators import LOAD, MOCK_CUDA, run_python
from small_models import layers


def test_the_device_suite():
    arguments = [
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "test_devices.py",
        "test_cuda.py",
        "test_device_kernels.py::test_the_heuristics_kernels_are_right_and_repeat_their_bits",
        "test_device_codes.py::test_few_rows_decode_as_they_multiply_and_many_share_one_temporary",
        "test_device_codes.py::test_the_standard_operators",
        "test_device_halves.py::test_a_residual_stream_may_outgrow_f16",
        "test_device_halves.py::test_a_residual_is_not_rounded_for_being_an_operand_too",
        "test_device_halves.py::test_convolutions_write_the_parts_of_a_concat",
        "test_device_ranges.py::test_what_the_source_computes_in_f32_stays_so",
        "test_device_ranges.py::test_the_flag_spares_what_would_not_fit",
        "test_device_state.py",
        "test_device_tuning.py::test_an_algorithm_holds_only_where_it_was_measured",
        "test_device_tuning.py::test_moves_among_a_librarys_algorithms_and_away_from_it",
        "test_gpu_libraries.py",
        "test_replays.py",
        "mock_cuda_cases.py",
        "mock_kernel_cases.py",
        "mock_library_cases.py",
        "mock_replay_cases.py",
    ]
    report = run_python(*arguments, LD_LIBRARY_PATH=MOCK_CUDA, MOCK_CUDA_TICK=1000, PLIANT_TEST_TARGET="cuda:sm_90")
    assert "skipped" not in report


def error_on_loading(tmp_path, options, **environment):
    compiled = pliant.compile(layers(), **options)
    compiled.save(tmp_path / "m.pliant")
    assert compiled.inspect()["inputs"]
    return run_python("-c", LOAD, tmp_path / "m.pliant", **environment)


def broken(tmp_path, *names):
    """A search path on which these libraries do not load, and the mock's others do."""
    folder = shutil.copytree(MOCK_CUDA, tmp_path / "lib", symlinks=True)
    for name in names:
        (folder / name).unlink(missing_ok=True)
        (folder / name).write_text("")
    return folder


@pytest.mark.parametrize(
    ("options", "libraries", "message"),
    [
        ({"target": "cuda:sm_90"}, ["libcuda.so.1"], "needs CUDA, whose driver is not installed"),
        (
            {"target": "cuda:sm_90"},
            ["libcublasLt.so.13", "libcublasLt.so.12"],
            "needs cuBLASLt, which is not installed",
        ),
        ({"target": "opencl"}, ["libOpenCL.so.1"], "needs OpenCL, whose driver is not installed"),
        ({"offload": "onnxruntime"}, ["libonnxruntime.so.1"], "ONNX Runtime is not installed"),
        (
            {"offload": "tensorrt", "dims": {"rows": (1, 9)}},
            ["libpliant_engine_tensorrt.so"],
            "plug-in for the engine tensorrt",
        ),
    ],
)
def test_a_missing_library_is_named(tmp_path, options, libraries, message):
    error = error_on_loading(tmp_path, options, LD_LIBRARY_PATH=broken(tmp_path, *libraries))
    assert message in error
    assert libraries[0] in error


def test_a_missing_device_is_named(tmp_path):
    cuda, opencl = {"target": "cuda:sm_90"}, {"target": "opencl"}
    assert "cannot find a GPU" in error_on_loading(tmp_path, cuda, LD_LIBRARY_PATH=MOCK_CUDA, MOCK_CUDA_HAS_NO_DEVICE=1)
    (tmp_path / "vendors").mkdir()
    assert "no driver offers a device" in error_on_loading(tmp_path, opencl, OCL_ICD_VENDORS=tmp_path / "vendors")
    assert "is 'abacus', but the devices are" in error_on_loading(tmp_path, opencl, PLIANT_OPENCL_DEVICE="abacus")


def test_a_missing_nvrtc_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(broken(tmp_path, "libnvrtc.so.13", "libnvrtc.so.12")))
    with pytest.raises(pliant.CompileError, match="needs NVRTC"):
        pliant.compile(layers(), target="cuda:sm_90")


def test_tensorrt_headers_that_do_not_suit_leave_the_plug_in_out(tmp_path):
    for name in ("NvInfer.h", "NvOnnxParser.h", "cuda_runtime_api.h"):
        (tmp_path / name).write_text("#define NV_TENSORRT_VERSION 101000\n")
    headers = [f"-DPLIANT_{kind}_HEADERS={tmp_path}" for kind in ("TENSORRT", "CUDA")]
    command = ["cmake", "-S", MOCK_CUDA.parents[1], "-B", tmp_path, "-G", "Ninja", "-DPLIANT_RUNTIME_ONLY=ON", *headers]
    assert "10.11 or later" in " ".join(
        subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    )
    assert "pliant_engine_tensorrt" not in (tmp_path / "build.ninja").read_text()
