import os
from typing import Any

from pliant import _native
from pliant._compiler import Source, running, source_file
from pliant._errors import CompileError
from pliant._model import Model
from pliant._options import flags_for
from pliant._overrides import source_of
from pliant._scratch import scratch_folder

# What a second compile must not write again.
_SIDE_OUTPUTS = ("export", "export_name", "dump_ir")


def compile(model: Source, **options: Any) -> Model:
    """Compiles an ONNX model, given as a path, its bytes or an `onnx.ModelProto`, or a StableHLO file.

    The options are those of `pliant compile --help`, such as `dims={"seq": (1, 512)}`, `constants={"axes": array}` or
    `target="cpu:x86-64-v3"`. A value may also be the text that the flag takes, such as `dims="seq=1:512"`.
    """
    if options.get("stop_after"):
        raise CompileError("stop_after leaves no model to return; use dump_ir, or 'pliant compile --stop-after'")
    artifact, sources = _compile(model, options)
    if not source_of(artifact).get("overridable"):
        return Model(artifact, sources=sources)
    source = os.path.abspath(model) if isinstance(model, str | os.PathLike) else model
    given = options.get("overrides") or []

    def recompile(names: list[str]) -> _native.Artifact:
        overrides = [given, *names] if isinstance(given, str) else [*given, *names]
        return _compile(source, options | dict.fromkeys(_SIDE_OUTPUTS) | {"overrides": overrides})[0]

    return Model(artifact, sources=sources, recompile=recompile)


def _compile(model: Source, options: dict[str, Any]) -> tuple[_native.Artifact, list[str]]:
    """Also returns the files that the compiler read."""
    with scratch_folder() as folder:
        artifact = folder / "model.pliant"
        flags = [*flags_for(options, folder), f"--output={artifact}", "--for-python"]
        with running(["compile", *flags, "--", source_file(model, folder)], folder) as child:
            assert child.stdout
            sources = os.fsdecode(child.stdout.read()).split("\0")[1::2]
        return _native.Artifact(os.fsencode(artifact)), sources
