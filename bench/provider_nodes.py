"""Runs ONNX's node tests on ONNX Runtime alone and with Pliant as its provider, and fails if the provider loses any.

The provider takes even the smallest parts here. By default it would leave almost all of these to ONNX Runtime.
"""

import argparse
import random
import sys
import warnings
from collections import Counter
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx.backend.test.case.node import collect_testcases

import pliant.ep
from bench.arguments import positive

NAME = pliant.ep.get_ep_name()
# What they expect is one draw of NumPy's.
RANDOM = ("bernoulli", "training_dropout", "random")


def plain(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return value if value is None or isinstance(value, list) else np.asarray(value)


def fed(value: Any) -> Any:
    """ONNX Runtime takes a type that NumPy lacks only as its bits."""
    if not isinstance(value, np.ndarray) or value.dtype.isbuiltin != 2:
        return value
    kind = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(value.view(f"u{value.itemsize}"), kind)


def matches(got: Any, expected: Any) -> bool:
    if expected is None or got is None:
        return got is expected
    if isinstance(expected, list):
        return len(got) == len(expected) and all(map(matches, got, map(plain, expected)))
    if got.shape != expected.shape:
        return False
    if expected.dtype.kind != "f":
        return bool(np.array_equal(got, expected))
    slack = 10 if expected.itemsize <= 2 else 1
    return np.allclose(got, expected, 1e-3 * slack, 1e-5 * slack**2, equal_nan=True)


def attempt(case: Any, provider_options: dict[str, str] | None) -> tuple[str | None, bool]:
    """What went wrong if anything did, and whether Pliant ran any of it."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if provider_options:
        options.add_provider_for_devices(
            [each for each in ort.get_ep_devices() if each.ep_name == NAME], provider_options
        )
    try:
        session = ort.InferenceSession(case.model.SerializeToString(), options, enable_fallback=False)
        taken = any(each.ep_name == NAME for each in session.get_provider_graph_assignment_info())
        for inputs, expected in case.data_sets:
            feed = {port.name: fed(plain(value)) for port, value in zip(case.model.graph.input, inputs, strict=True)}
            if not matches(session.run(None, feed), list(expected)):
                return "wrong answer", taken
    except Exception as error:
        return str(error), False
    return None, taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", metavar="TEXT", help="only the cases whose names contain this")
    parser.add_argument("--sample", type=positive, metavar="N", help="only so many, drawn with a fixed seed")
    parser.add_argument("--small-parts", choices=("take", "leave"), default="take")
    arguments = parser.parse_args()
    ort.register_execution_provider_library(NAME, pliant.ep.get_library_path())
    with warnings.catch_warnings(action="ignore"):
        everything = collect_testcases()
    cases = [case for case in everything if arguments.match in case.name and not any(map(case.name.count, RANDOM))]
    counts: Counter[str] = Counter()
    with TemporaryDirectory() as cache:
        for case in random.Random(0).sample(cases, min(arguments.sample or len(cases), len(cases))):
            if attempt(case, None)[0]:
                counts["fail on ONNX Runtime alone"] += 1
                continue
            fault, taken = attempt(case, {"small_parts": arguments.small_parts, "cache_dir": cache})
            counts["are lost" if fault else "pass with Pliant in them" if taken else "pass and are left"] += 1
            if fault:
                print(f"lost: {case.name}: {fault}", flush=True)
    summary = ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))
    print(f"ONNX Runtime {ort.__version__}: {summary}")
    sys.exit(counts["are lost"] > 0)


if __name__ == "__main__":
    main()
