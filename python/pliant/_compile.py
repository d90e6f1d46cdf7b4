"""Runs the compiler, as a child process: a second LLVM or protobuf in this one could crash it."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, runtime_checkable

from pliant import _native
from pliant._errors import CompileError, InternalError
from pliant._model import Model
from pliant._options import flags_for

_COMPILER = Path(__file__).parent / "bin" / "pliant"


@runtime_checkable
class _Proto(Protocol):
    """An onnx.ModelProto, known without importing onnx."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


def compile(model: str | os.PathLike[str] | bytes | _Proto, **options: Any) -> Model:
    """Compiles an ONNX model, given as a path, its bytes or an `onnx.ModelProto`.

    The options are those of `pliant compile --help`, such as `dims={"seq": (1, 512)}`, `constants={"axes": array}` or
    `target="cpu:x86-64-v3"`. A value may also be the text that the flag takes, such as `dims="seq=1:512"`.
    """
    if options.get("stop_after"):
        raise CompileError("stop_after leaves no model to return; use dump_ir, or 'pliant compile --stop-after'")
    with TemporaryDirectory(prefix="pliant-") as name:
        folder = Path(name)
        artifact = folder / "model.pliant"
        flags = flags_for(options, folder)
        _run_compiler([*flags, f"--output={artifact}", "--", _source_file(model, folder)], folder)
        return Model(_native.Artifact(os.fsencode(artifact)))


def _source_file(model: object, folder: Path) -> str:
    if isinstance(model, str | os.PathLike):
        return os.fsdecode(model)
    if isinstance(model, _Proto):
        model = model.SerializeToString()
    if not isinstance(model, bytes | bytearray | memoryview):
        raise CompileError(f"the model must be a path, bytes or an onnx.ModelProto, not a {type(model).__name__}")
    path = folder / "model.onnx"
    path.write_bytes(model)
    return str(path)


def _run_compiler(arguments: list[str], folder: Path) -> None:
    try:
        child = subprocess.run(
            [_COMPILER, "compile", *arguments], stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except OSError as error:
        raise InternalError(f"cannot start the compiler: {error}") from error
    # The temporary folder is gone by the time anyone reads a message.
    messages = child.stderr.decode(errors="replace").replace(f"{folder}{os.sep}", "")
    if child.returncode == 0:
        if messages:
            print(messages, end="", file=sys.stderr)
        return
    cause = messages.strip().removeprefix("error: ")
    if child.returncode in (1, 2):
        raise CompileError(cause)
    if child.returncode < 0:
        cause = f"the compiler was ended by a signal: {signal.strsignal(-child.returncode)}\n{cause}".strip()
    raise InternalError(cause or f"the compiler exited with status {child.returncode}")
