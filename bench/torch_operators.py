"""Holds the `torch.compile` backend to eager PyTorch, on the float32 samples of PyTorch's own operator tests.

A sample is compiled with `dynamic=True`, and called at its own size and at a larger one. Values, types, strides and the
sharing of memory with the inputs must be as in eager. The exit status is 1 if an operator is wrong.
"""

import argparse
import json
import logging
import os
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing._internal import common_methods_invocations as opinfo
from torch.utils._pytree import tree_leaves, tree_map_only

import pliant
from bench.arguments import positive

VERDICTS = {
    "wrong": "wrong",
    "refused": "refused by name, at one sample or more",
    "right": "right",
    "untraced": "never reach a backend, or differ under PyTorch's own aot_eager too",
}
"""An operator gets the first that any of its samples has."""
OTHER_STRIDES = {"unique", "unique_consecutive"}
"""Along an axis, PyTorch's tracing gives these other strides than its kernels do, and a backend sees only those."""


def observe(function: Callable[..., Any], sample: Any) -> tuple[Any, list[Any]]:
    """Its results and what has become of its inputs, and how the results lie in memory."""
    copies = tree_map_only(torch.Tensor, torch._prims_common.clone_preserve_strides, sample)
    inputs = [x for x in tree_leaves(copies) if torch.is_tensor(x)]
    torch.manual_seed(0)
    results = tree_leaves(function(*copies))
    layouts = [
        (
            [stride for size, stride in zip(y.shape, y.stride(), strict=True) if size > 1],
            [torch._C._is_alias_of(x, y) for x in inputs],
        )
        for y in results
        if torch.is_tensor(y) and y.layout == torch.strided and y.numel()
    ]
    return results + inputs, layouts


def enlarged(function: Callable[..., Any], sample: Any) -> Any:
    """With every size above 1 doubled, or if the operator does not take that, just one such size. None if neither."""

    def double(sizes: set[int], x: torch.Tensor) -> torch.Tensor:
        for axis in (axis for axis in range(x.dim()) if x.shape[axis] in sizes):
            x = torch.cat([x, x * (0.9 - axis / 97) if x.is_floating_point() else x], axis)
        return x

    sizes = list(dict.fromkeys(n for x in tree_leaves(sample) if torch.is_tensor(x) for n in x.shape if n > 1))
    for chosen in [set(sizes), *({size} for size in sizes)] if sizes else []:
        try:
            observe(function, larger := tree_map_only(torch.Tensor, lambda x, s=chosen: double(s, x), sample))
        except Exception:
            continue
        return larger
    return None


def rounding_errors(function: Callable[..., Any], sample: Any, results: list[Any]) -> list[float]:
    """How far each of eager's results is from that in float64, as a sum that cancels can be far.

    Past a thousandth of the result it is a jump or another draw, and not rounding.
    """

    def error(ours: Any, exact: Any) -> float:
        if not torch.is_tensor(ours) or not (ours.is_floating_point() or ours.is_complex()) or not ours.numel():
            return 0
        return min(float((ours - exact).abs().nan_to_num(0, 0).max()), float(ours.abs().nan_to_num(0, 0).max()) / 1000)

    try:
        wide = tree_map_only(torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, sample)
        return list(map(error, results, observe(function, wide)[0]))
    except Exception:
        return [0] * len(results)


def compare(operator: Any, function: Callable[..., Any], samples: list[Any], backend: str) -> int:
    """Raises if it differs from eager. Returns how many graphs were compiled."""
    torch.compiler.reset()
    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(function, backend=counter, dynamic=True, fullgraph=True)
    for sample in samples:
        (expected, expected_layouts), (got, layouts) = observe(function, sample), observe(compiled, sample)
        if operator.has_nondeterministic_output or "empty" in operator.name:
            got, expected = tree_map_only(torch.Tensor, torch.zeros_like, (got, expected))
        for ours, theirs, error in zip(got, expected, rounding_errors(function, sample, expected), strict=True):
            torch.testing.assert_close(ours, theirs, equal_nan=True, rtol=1e-4, atol=1e-5 + 4 * error)
        if layouts != expected_layouts and operator.name not in OTHER_STRIDES:
            raise AssertionError(f"strides and aliases are {layouts}, not {expected_layouts}")
    return int(counter.frame_count)


def judge(operator: Any, given: Any) -> dict[str, Any]:
    def function(first: Any, rest: Any, named: Any) -> Any:
        return call(first, *rest, **named)

    call, samples = operator.op, [(given.input, given.args, given.kwargs)]
    samples += filter(None, [enlarged(function, samples[0])])
    try:
        graphs = compare(operator, function, samples, "pliant")
    except pliant.CompileError as refusal:
        return {"verdict": "refused", "why": str(refusal)[:300]}
    except Exception as error:
        why = f"{type(error).__name__}: {error}"[:300] + f" on {given.summary()}"[:300]
        try:
            compare(operator, function, samples, "aot_eager")
        except Exception:
            return {"verdict": "untraced", "why": why}
        return {"verdict": "wrong", "why": why}
    return {"verdict": "right" if graphs else "untraced", "sizes": len(samples), "graphs": graphs}


def examine(operator: Any, count: int, offset: int) -> dict[str, Any]:
    torch.manual_seed(0)
    samples = list(operator.sample_inputs("cpu", torch.float32))
    # Spread evenly, and from the end, since the first few tend to be scalars or empty.
    places = {(-1 - offset - len(samples) * number // count) % len(samples) for number in range(count) if samples}
    found = [judge(operator, samples[place]) | {"sample": place} for place in sorted(places)]
    verdict = next((each for each in VERDICTS if any(x["verdict"] == each for x in found)), "untraced")
    return {"name": operator.full_name, "verdict": verdict, "samples": found}


def report(records: list[dict[str, Any]]) -> None:
    counts = Counter(record["verdict"] for record in records)
    right = [x for record in records for x in record["samples"] if x["verdict"] == "right"]
    resized = [x for x in right if x["sizes"] == 2]
    print(f"\n{len(records)} operators of PyTorch {torch.__version__}:")
    for verdict, meaning in VERDICTS.items():
        print(f"{counts[verdict]:5} {meaning}")
    print(f"{len(right)} samples are right, {len(resized)} of them at two sizes,", end=" ")
    print(f"and {sum(x['graphs'] == 1 for x in resized)} of those from one compile.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="operators, or patterns such as 'nn.functional.*'")
    parser.add_argument("--samples", type=positive, default=3, metavar="N", help="for each operator")
    parser.add_argument("--offset", type=int, default=0, metavar="N", help="take other samples, so many places on")
    parser.add_argument("--log", type=Path, metavar="FILE", help="add each verdict to it, and skip those that it has")
    arguments = parser.parse_args()
    os.environ["PLIANT_CACHE_DIR"] = "off"
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    # Dynamo cannot trace the seeding, which `observe` does instead.
    opinfo.wrapper_set_seed = lambda function, *rest, **named: function(*rest, **named)

    lines = arguments.log.read_text().splitlines() if arguments.log and arguments.log.exists() else []
    done = {record["name"]: record for record in map(json.loads, lines)}
    records = []
    for operator in opinfo.op_db:
        name = operator.full_name
        if not operator.supports_dtype(torch.float32, "cpu") or not any(fnmatchcase(name, x) for x in arguments.names):
            continue
        records.append(record := done.get(name) or examine(operator, arguments.samples, arguments.offset))
        if arguments.log and name not in done:
            with arguments.log.open("a") as log:
                print(json.dumps(record), file=log)
        why = next((x.get("why", "") for x in record["samples"] if x["verdict"] == record["verdict"]), "")
        print(name, record["verdict"], " ".join(why.split()), flush=True)
    report(records)
    sys.exit(any(record["verdict"] == "wrong" for record in records))


if __name__ == "__main__":
    main()
