"""Runs the StableHLO project's `testdata` on real-number and integer types, with each case's inputs as arguments.

A case passes if its integers are exact and its floats meet its own check or, failing that, the tolerance of ONNX's node
tests. The exit status is 1 if a case is wrong or crashes, or if too few pass.
"""

import argparse
import multiprocessing
import re
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from jax.extend.mlir import ir
from ml_dtypes import bfloat16

import pliant
from bench.workloads import Array
from pliant import _stablehlo

PASSED, LOOSELY = "passed their own check", "passed within the tolerance"


def array_of(constant: Any) -> Array:
    value = constant.attributes["value"]
    kind = ir.RankedTensorType(value.type)
    if str(kind.element_type) != "bf16":
        return np.array(value)
    # jaxlib gives these only as text: all the bytes in hexadecimal, or each number, the special ones by their bits.
    text = str(value).partition(" : ")[0]
    if '"' in text:
        return np.frombuffer(bytes.fromhex(text.split('"')[1][2:]), bfloat16).reshape(kind.shape)
    words = re.findall(r"-?\d[\w.+-]*", text)
    numbers = [np.uint16(int(word, 16)).view(bfloat16) if "x" in word else bfloat16(float(word)) for word in words]
    return np.resize(np.array(numbers, bfloat16), kind.shape)


def lift(module: Any) -> tuple[list[Array], list[tuple[Array, Any]]]:
    """Makes @main take its constant arrays and return what it checks. Gives those arrays, and each check's own."""
    functions = ir.SymbolTable(module.operation)
    main = functions["main"]
    block = main.regions[0].blocks[0]

    def constants_of(op: Any) -> list[Array]:
        if op.name == "stablehlo.constant":
            return [array_of(op)]
        returned = list(functions[op.attributes["callee"].value].regions[0].blocks[0])[-1]
        return [array_of(value.owner.operation) for value in returned.operands]

    inputs, checks, checked = [], [], []
    for op in [each.operation for each in block]:
        if op.name == "stablehlo.custom_call" and op.attributes["call_target_name"].value.startswith("check."):
            pair = sorted(op.operands, key=lambda value: "@expected" in str(value.owner))
            expected = constants_of(pair[1].owner.operation)[ir.OpResult(pair[1]).result_number]
            checks.append((expected, {name: op.attributes[name].value for name in op.attributes}))
            checked.append(pair[0])
            op.erase()
    returned = list(block)[-1]
    ir.Operation.create("func.return", [], checked, ip=ir.InsertionPoint(returned))
    returned.erase()
    for op in [each.operation for each in block]:
        is_array = op.name == "stablehlo.constant" and ir.RankedTensorType(op.result.type).rank > 0
        if is_array or (op.name == "func.call" and op.attributes["callee"].value == "inputs"):
            inputs += constants_of(op)
            for result in op.results:
                result.replace_all_uses_with(block.add_argument(result.type, ir.Location.unknown()))
    types = [[value.type for value in values] for values in (block.arguments, list(block)[-1].operands)]
    main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*types))
    if "res_attrs" in main.attributes:
        del main.attributes["res_attrs"]
    return inputs, checks


def grade(got: Array, expected: Array, check: dict[str, Any]) -> str:
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return "wrong"
    if expected.dtype.kind in "biu":
        return PASSED if np.array_equal(got, expected) else "wrong"
    wide, truth = got.astype(np.float64), expected.astype(np.float64)
    with np.errstate(all="ignore"):
        step = np.abs(
            np.nextafter(np.abs(expected), np.array(np.inf, expected.dtype)).astype(np.float64) - np.abs(truth)
        )
    slack = {"check.expect_eq": 0, "check.expect_almost_eq": 1e-4}.get(
        check["call_target_name"], np.nan_to_num(step, posinf=0) * check.get("max_ulp_difference", 1)
    )
    if np.allclose(wide, truth, 0, slack, equal_nan=True):
        return PASSED
    rtol, atol = (1e-2, 1e-3) if expected.itemsize <= 2 else (1e-3, 1e-5)
    return LOOSELY if np.allclose(wide, truth, rtol, atol, equal_nan=True) else "wrong"


def judge(path: Path) -> tuple[str, str]:
    """The outcome, and a line about it."""
    try:
        module = _stablehlo.parse(path.read_bytes())
        with module.context, ir.Location.unknown(), TemporaryDirectory() as folder:
            inputs, checks = lift(module)
            (source := Path(folder) / "case.stablehlo").write_text(_stablehlo.generic_form(module))
            model = pliant.compile(source)
        names = [port["name"] for port in model.inspect()["inputs"]]
        outputs = model.run(dict(zip(names, inputs, strict=True))).values()
    except pliant.Error as error:
        return "crashed" if isinstance(error, pliant.InternalError) else "refused", f"{path.name}: {error}"[:300]
    grades = {grade(got, *check) for got, check in zip(outputs, checks, strict=True)}
    return next(each for each in ("wrong", LOOSELY, PASSED) if each in grades), path.name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="stablehlo/testdata, in a checkout of github.com/openxla/stablehlo")
    parser.add_argument("--match", nargs="+", default=["*"], metavar="GLOB", help="only the cases with such names")
    parser.add_argument("--need", type=float, default=90, metavar="PERCENT")
    arguments = parser.parse_args()
    paths = sorted({path for pattern in arguments.match for path in arguments.folder.glob(f"{pattern}.mlir")})
    if not (cases := [path for path in paths if "complex<" not in path.read_text()]):
        parser.error("there is no case to run")
    counts: Counter[str] = Counter()
    with multiprocessing.get_context("spawn").Pool() as pool:
        for outcome, line in pool.imap(judge, cases):
            counts[outcome] += 1
            if outcome != PASSED:
                print(f"{outcome}: {line}", flush=True)
    percent = 100 * (counts[PASSED] + counts[LOOSELY]) / len(cases)
    print(f"{percent:.1f}% of {len(cases)} passed: {', '.join(f'{n} {kind}' for kind, n in counts.most_common())}")
    sys.exit(bool(counts["wrong"] or counts["crashed"] or percent < arguments.need))


if __name__ == "__main__":
    main()
