"""Has jaxlib rewrite StableHLO in MLIR's generic form, for the compiler: python -m pliant._stablehlo SOURCE TARGET"""

import math
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pliant._errors import CompileError

_MOST_ELEMENTS_INLINE = 256
# The compiler's own forms of these are quicker than what they expand to.
_KEPT = {"chlo.erf": "mhlo.erf", "chlo.top_k": "mhlo.topk"}


def parse(source: str | bytes) -> Any:
    """Text, bytecode, or a portable artifact."""
    try:
        from jax.extend.mlir import ir
        from jax.extend.mlir.dialects import stablehlo
        from jax.interpreters.mlir import make_ir_context
    except ImportError as error:
        raise CompileError(f"this needs jaxlib; pip install 'pliant[jax]' brings it ({error})") from None
    context = make_ir_context()
    context.allow_unregistered_dialects = True
    try:
        if isinstance(source, bytes) and source.startswith(b"ML\xefR") and b"StableHLO_v" in source[:32]:
            return stablehlo.deserialize_portable_artifact(context, source)
        return ir.Module.parse(
            source if isinstance(source, str) or source.startswith(b"ML\xefR") else source.decode("utf-8-sig"), context
        )
    except (ir.MLIRError, ValueError) as error:
        raise CompileError(re.sub(r'"-":(\d+):(\d+)', r"line \1, column \2", str(error))) from None


def operations(op: Any) -> Iterator[Any]:
    for inner in [each.operation for region in op.regions for block in region for each in block]:
        yield from operations(inner)
        yield inner


def generic_form(module: Any, weights: BinaryIO | None = None) -> str:
    """Changes the module. With `weights`, large constants are written there and not into the text."""
    from jax.extend.mlir import ir, passmanager
    from jax.extend.mlir.dialects import stablehlo

    with module.context:
        for op in operations(module.operation):
            if op.name in _KEPT:
                _make_custom_call(op)
        if any(op.name.startswith("chlo.") for op in operations(module.operation)):
            stablehlo.register_stablehlo_passes()
            passes = "builtin.module(func.func(chlo-legalize-to-stablehlo,shape-legalize-to-stablehlo))"
            try:
                passmanager.PassManager.parse(passes).run(module.operation)
            except ir.MLIRError as error:
                raise CompileError(f"jaxlib cannot expand its CHLO operations: {error}") from None
        for op in operations(module.operation):
            if op.name == "stablehlo.constant":
                _widen_booleans(op)
                if weights:
                    _move_out(op, weights)
        return str(module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True))


def _make_custom_call(op: Any) -> None:
    from jax.extend.mlir import ir

    attributes = {name: op.attributes[name] for name in op.attributes}
    attributes["call_target_name"] = ir.StringAttr.get(_KEPT[op.name])
    types, operands = [result.type for result in op.results], list(op.operands)
    call = ir.Operation.create(
        "stablehlo.custom_call", types, operands, attributes, loc=op.location, ip=ir.InsertionPoint(op)
    )
    for old, new in zip(op.results, call.results, strict=True):
        old.replace_all_uses_with(new)
    op.erase()


def _widen_booleans(constant: Any) -> None:
    """Releases of MLIR differ on whether their hexadecimal form gives each a bit or a byte."""
    from jax.extend.mlir import ir

    value = constant.attributes["value"]
    if isinstance(value, ir.DenseElementsAttr) and str(value.type).endswith("xi1>") and not value.is_splat:
        constant.attributes["value"] = ir.DenseElementsAttr.get(np.array(value, np.int8))


def _move_out(constant: Any, weights: BinaryIO) -> None:
    from jax.extend.mlir import ir

    value = constant.attributes["value"]
    kind = ir.RankedTensorType(value.type)
    element, count = kind.element_type, math.prod(kind.shape)
    if not isinstance(value, ir.DenseElementsAttr) or value.is_splat or count <= _MOST_ELEMENTS_INLINE:
        return
    if str(element).removeprefix("u") not in ("bf16", "f16", "f32", "f64", "i8", "i16", "i32", "i64"):
        return
    weights.write(bytes(-weights.tell() % 64))
    constant.attributes["pliant.offset"] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), weights.tell())
    # jaxlib does not lend the bytes of bfloat16, but prints so many of them in hexadecimal.
    weights.write(bytes.fromhex(str(value).split('"')[1][2:]) if str(element) == "bf16" else np.asarray(value).data)
    zero = "0" if isinstance(element, ir.IntegerType) else "0.0"
    constant.attributes["value"] = ir.Attribute.parse(f"dense<{zero}> : {kind}")


if __name__ == "__main__":
    try:
        Path(sys.argv[2]).write_text(generic_form(parse(Path(sys.argv[1]).read_bytes())), encoding="utf-8")
    except CompileError as refusal:
        sys.exit(str(refusal))
