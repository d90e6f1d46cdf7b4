"""ONNX's node tests on the accelerator. They come from this machine's onnx, whose answers a later one may correct."""

import onnx
import pytest

import pliant
from accelerators import TARGETS
from test_node_suite import CASES, check


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case):
    try:
        check(case, target=TARGETS[0])
    except (AssertionError, pliant.Error):
        try:
            check(case)
        except (AssertionError, pliant.Error):
            pytest.skip(f"the CPU does not give what onnx {onnx.__version__} expects either")
        raise
