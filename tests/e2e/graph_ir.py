"""Writes programs in the `graph` dialect, and runs them on the reference interpreter."""

import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from small_models import PLIANT

PLIANT_OPT = PLIANT.with_name("pliant-opt")


class InterpreterError(Exception):
    pass


def element_type(dtype: np.dtype) -> str:
    return "i1" if dtype.kind == "b" else {"f": "f", "i": "i", "u": "ui"}[dtype.kind] + str(8 * dtype.itemsize)


def size_list(sizes: Iterable[object]) -> str:
    return "[" + ", ".join(text if text.isdigit() else f'"{text}"' for text in map(str, sizes)) + "]"


def dims(sizes: Iterable[object]) -> str:
    return f"<{size_list(sizes)}>"


@dataclass(eq=False)
class Tensor:
    name: str
    dtype: np.dtype
    shape: tuple
    definition: str | None = None  # None for an input.
    operands: Sequence["Tensor"] = ()

    @property
    def type(self) -> str:
        return f"!graph.tensor<{element_type(self.dtype)}{size_list(self.shape)}>"

    def __str__(self) -> str:
        return f"%{self.name}"


class Program:
    """A size is anything that prints as a Dim."""

    def __init__(self) -> None:
        self.tensors: list[Tensor] = []

    @property
    def inputs(self) -> list[Tensor]:
        return [tensor for tensor in self.tensors if tensor.definition is None]

    def input(self, dtype, shape) -> Tensor:
        self.tensors.append(Tensor(f"v{len(self.tensors)}", np.dtype(dtype), tuple(shape)))
        return self.tensors[-1]

    def op(self, text: str, operands: Sequence[Tensor], shape, dtype=None) -> Tensor:
        """`text` is the op without its dialect and types. The dtype defaults to the first operand's."""
        result = self.input(operands[0].dtype if dtype is None else dtype, shape)
        signature = f"({', '.join(operand.type for operand in operands)}) -> " if operands else ""
        result.definition, result.operands = f"graph.{text} : {signature}{result.type}", operands
        return result

    def constant(self, array: np.ndarray) -> Tensor:
        elements = str(array.tolist()).lower() if array.dtype == bool else f'"0x{array.tobytes().hex()}"'
        tensor = "x".join([*map(str, array.shape), element_type(array.dtype)])
        return self.op(
            f"constant(dense<{elements if array.size else ''}> : tensor<{tensor}>)", [], array.shape, array.dtype
        )

    def broadcast(self, x: Tensor, shape) -> Tensor:
        return self.op(f"broadcast {x}", [x], shape)

    def full(self, like: Tensor, value: float) -> Tensor:
        return self.broadcast(self.constant(np.full([1] * len(like.shape), value, like.dtype)), like.shape)

    def map(self, function: str, *operands: Tensor, dtype=None) -> Tensor:
        if dtype is None:
            dtype = bool if function in ("equal", "less", "lessequal") else operands[-1].dtype
        return self.op(f"map {function} {', '.join(map(str, operands))}", operands, operands[0].shape, dtype)

    def text(self, outputs: Sequence[Tensor]) -> str:
        """Leaves out the ops that no output depends on."""
        live = set(outputs)
        for tensor in reversed(self.tensors):
            if tensor in live:
                live.update(tensor.operands)
        parameters = ", ".join(f'{x}: {x.type} {{pliant.name = "{x.name}"}}' for x in self.inputs)
        results = ", ".join(f'{y.type} {{pliant.name = "out{i}"}}' for i, y in enumerate(outputs))
        lines = [f"  {tensor} = {tensor.definition}" for tensor in self.tensors if tensor in live and tensor.definition]
        lines.append(f"  return {', '.join(map(str, outputs))} : {', '.join(y.type for y in outputs)}")
        return "\n".join([f"func.func @main({parameters}) -> ({results}) {{", *lines, "}\n"])

    def write(self, folder: Path, outputs: Sequence[Tensor]) -> Path:
        path = folder / "program.mlir"
        path.write_text(self.text(outputs))
        return path

    def feed(self, arrays: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        return {x.name: array for x, array in zip(self.inputs, arrays, strict=True)}


def interpret(path: Path, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    with TemporaryDirectory() as inputs, TemporaryDirectory() as outputs:
        for number, array in enumerate(arrays):
            np.save(f"{inputs}/{number}.npy", array)
        command = [PLIANT_OPT, path, f"--pliant-interpret=inputs={inputs} outputs={outputs}"]
        child = subprocess.run(command, capture_output=True, text=True, check=False)
        if child.returncode != 0:
            raise InterpreterError(child.stderr)
        return [np.load(file) for file in sorted(Path(outputs).iterdir(), key=lambda file: int(file.stem))]
