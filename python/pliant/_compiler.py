"""The compiler runs as a child process: a second LLVM or protobuf in this one could crash it."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Protocol, runtime_checkable

from pliant._errors import CompileError, InternalError

_COMPILER = Path(__file__).parent / "bin" / "pliant"


@runtime_checkable
class _Proto(Protocol):
    """An onnx.ModelProto, known without importing onnx."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


Source = str | os.PathLike[str] | bytes | _Proto


def compiler_and_environment() -> tuple[Path, dict[str, str]]:
    """It calls on this Python to read StableHLO."""
    if not _COMPILER.parent.exists():
        raise CompileError("this is pliant-runtime, which only runs artifacts; the package pliant has the compiler")
    return _COMPILER, {"PLIANT_PYTHON": sys.executable, **os.environ}


def source_file(model: object, folder: Path) -> str:
    if isinstance(model, str | os.PathLike):
        return os.fsdecode(model)
    if isinstance(model, _Proto):
        model = model.SerializeToString()
    if not isinstance(model, bytes | bytearray | memoryview):
        raise CompileError(f"the model must be a path, bytes or an onnx.ModelProto, not a {type(model).__name__}")
    path = folder / "model.onnx"
    path.write_bytes(model)
    return str(path)


@contextmanager
def _terminal() -> Iterator[list[int]]:
    """A new descriptor for standard error, on which a child can show progress. None if it is no terminal."""
    descriptors = []
    # It may have been closed, or replaced by None or by something that is no file.
    with suppress(AttributeError, OSError, ValueError):
        if sys.stderr.isatty():
            descriptors.append(os.dup(sys.stderr.fileno()))
    try:
        yield descriptors
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


@contextmanager
def running(arguments: list[str], folder: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """A command, with pipes to its input and from its output. On leaving, waits for it and raises its error.

    It dies with the calling thread, which therefore must not hand it on to another.
    """
    program, environment = compiler_and_environment()
    environment["PLIANT_PARENT"] = str(os.getpid())
    with TemporaryFile() as errors, _terminal() as terminal:
        environment["PLIANT_PROGRESS_FD"] = str(terminal[0] if terminal else -1)
        try:
            child = subprocess.Popen(
                [program, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=environment,
                pass_fds=terminal,
            )
        except OSError as error:
            raise InternalError(f"cannot start the compiler: {error}") from error
        try:
            yield child
            child.communicate()
        except BaseException:
            child.terminate()
            child.communicate()
            raise
        errors.seek(0)
        # The temporary folder is gone by the time anyone reads a message.
        messages = errors.read().decode(errors="replace").replace(f"{folder}{os.sep}", "")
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
