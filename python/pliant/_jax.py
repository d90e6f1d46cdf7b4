"""From a JAX function to a model, by way of `jax.export`."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from pliant._compile import compile
from pliant._errors import CompileError
from pliant._model import Model
from pliant._scratch import scratch_folder


def from_jax(function: Any, *arguments: Any, shapes: Any = None, **options: Any) -> Model:
    """Compiles a JAX function, or a `jax.export.Exported`, which needs no `arguments`.

    Args:
        function: What it closes over becomes the weights.
        arguments: Arrays or `jax.ShapeDtypeStruct`s, or trees of them. The inputs are named after the parameters, and
            the leaves of a tree after their paths too, as in "batch.ids".
        shapes: The sizes that vary, as for `jax.export.symbolic_args_specs`: one text for all the arguments, such as
            "batch, ...", or a list with one for each.
        options: Those of `compile`.
    """
    # The compiler runs that module with -m, so importing the package must not load it.
    from pliant import _stablehlo

    _stablehlo.parse("")
    import jax

    if isinstance(function, jax.export.Exported):
        if arguments or shapes is not None:
            raise CompileError("an exported function has its shapes already, so it takes no arguments")
        exported, parameters = function, []
    else:
        exported, parameters = _export(function, arguments, shapes), _parameters_of(function)
    if len(exported.platforms) != 1 or exported.ordered_effects or exported.nr_devices != 1:
        raise CompileError("the function must be exported for one platform and one device, and have no effects")

    module = _stablehlo.parse(exported.mlir_module_serialized)
    _name_ports(module, exported, parameters)
    with scratch_folder() as folder:
        source = folder / "model.stablehlo"
        with open(f"{source}.data", "wb") as weights:
            source.write_text(_stablehlo.generic_form(module, weights), encoding="utf-8")
        return compile(source, **options)


def _export(function: Callable[..., Any], arguments: tuple[Any, ...], shapes: Any) -> Any:
    import jax

    def spec_of(leaf: Any) -> Any:
        array = leaf if hasattr(leaf, "dtype") else np.asarray(leaf)
        return jax.ShapeDtypeStruct(array.shape, jax.dtypes.canonicalize_dtype(array.dtype))

    specs = jax.tree.map(spec_of, arguments)
    if shapes is not None:
        specs = jax.export.symbolic_args_specs(specs, tuple(shapes) if isinstance(shapes, list) else shapes)
    return jax.export.export(jax.jit(function, keep_unused=True), platforms=["cpu"])(*specs)


def _parameters_of(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]


def _paths(tree: Any) -> list[list[str]]:
    import jax

    leaves = jax.tree.leaves_with_path(tree.unflatten(range(tree.num_leaves)))
    return [[jax.tree_util.keystr((key,), simple=True) for key in path] for path, _ in leaves]


def _name_ports(module: Any, exported: Any, parameters: list[str]) -> None:
    from jax.extend.mlir import ir

    inputs = []
    for (kind, first, *rest), aval in zip(_paths(exported.in_tree), exported.in_avals, strict=True):
        if kind == "0":
            first = parameters[int(first)] if int(first) < len(parameters) else f"arg{first}"  # noqa: PLW2901
        inputs.append((".".join([first, *rest]), aval.shape))
    outputs = [".".join(["output"] * (not path or path[0].isdigit()) + path) for path in _paths(exported.out_tree)]

    main = ir.SymbolTable(module.operation)["main"]
    with module.context:
        text = ir.StringAttr.get
        main.attributes["arg_attrs"] = ir.ArrayAttr.get(
            [
                ir.DictAttr.get(
                    {"pliant.name": text(name), "pliant.dims": ir.ArrayAttr.get([text(str(n)) for n in shape])}
                )
                for name, shape in (inputs[number] for number in exported.module_kept_var_idx)
            ]
        )
        main.attributes["res_attrs"] = ir.ArrayAttr.get(
            [ir.DictAttr.get({"pliant.name": text(name)}) for name in outputs]
        )
