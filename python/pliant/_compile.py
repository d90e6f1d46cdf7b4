import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pliant import _native
from pliant._compiler import Source, running, source_file
from pliant._errors import CompileError
from pliant._model import Model
from pliant._options import flags_for


def compile(model: Source, **options: Any) -> Model:
    """Compiles an ONNX model, given as a path, its bytes or an `onnx.ModelProto`, or a StableHLO file.

    The options are those of `pliant compile --help`, such as `dims={"seq": (1, 512)}`, `constants={"axes": array}` or
    `target="cpu:x86-64-v3"`. A value may also be the text that the flag takes, such as `dims="seq=1:512"`.
    """
    if options.get("stop_after"):
        raise CompileError("stop_after leaves no model to return; use dump_ir, or 'pliant compile --stop-after'")
    with TemporaryDirectory(prefix="pliant-") as name:
        folder = Path(name)
        artifact = folder / "model.pliant"
        flags = flags_for(options, folder)
        with running(["compile", *flags, f"--output={artifact}", "--", source_file(model, folder)], folder):
            pass
        return Model(_native.Artifact(os.fsencode(artifact)))
