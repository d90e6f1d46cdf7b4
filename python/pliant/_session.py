"""A stand-in for `onnxruntime.InferenceSession`."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import zip_longest
from threading import Thread
from typing import Any

import numpy as np

from pliant._binding import Array, IOBinding, OrtValue, array_of, dtype_named, type_name
from pliant._compile import compile
from pliant._compiler import Source
from pliant._errors import CompileError, Error, InputError, UsageError
from pliant._hosted import is_foreign, obstacle, open_hosted, run_hosted
from pliant._model import Model, from_bytes, is_artifact, load
from pliant._session_options import (
    CPU,
    CUDA,
    TENSORRT,
    Provider,
    SessionOptions,
    cancellation_of,
    choose_provider,
    default_cache,
    ignored_in,
    report,
)

_ORT_KEYWORDS = ("disabled_optimizers", "enable_fallback", "read_config_from_model")
_HIDDEN = "any initializers, sizes and entries in the onnxruntime.SessionOptions"


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A size that varies is a name or a formula, or None if the model gives it no name."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _compile_with_overrides(source: Source, options: Mapping[str, Any], overrides: Mapping[str, int]) -> Model:
    """Programs give one set of overrides to all their models, so a name that this one lacks is no error.

    Only the compiler reads the model. It refuses such a name before it does any work.
    """
    try:
        return compile(source, **{"dims": overrides, **options})
    except CompileError as error:
        kept = {name: size for name, size in overrides.items() if f"--dim names '{name}'," not in str(error)}
        if len(kept) == len(overrides):
            raise
    return _compile_with_overrides(source, options, kept)


class InferenceSession:
    """Takes what ONNX Runtime's does, or an artifact, and the options of `pliant.compile` as further keywords.

    A source model is compiled through the cache. An option that has no effect gets an `IgnoredOptionWarning`. Given
    ONNX Runtime's own `SessionOptions`, it runs the model in a session of ONNX Runtime's, as that session's provider.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **options: Any,
    ) -> None:
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        # Libraries that were written for ONNX Runtime read these.
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        self._model_bytes = None if is_path else path_or_bytes
        self._sess_options: Any = SessionOptions() if sess_options is None else sess_options
        self._keywords = {name: value for name in _ORT_KEYWORDS if (value := options.pop(name, None))}
        self._options = options
        report(self._open(providers, provider_options), 2)

    def _open(self, providers: Sequence[Provider] | None, settings: Sequence[Mapping[str, Any]] | None) -> list[str]:
        """Returns what it ignores."""
        self._chosen, ignored = choose_provider(providers, settings)
        self._hosted: Any = None
        vars(self).pop("model", None)
        if is_foreign(self._sess_options):
            if not (reason := obstacle(self._given, self._options)):
                return self._open_hosted() + ignored
            ignored.append(f"{_HIDDEN}, because {reason}")
        keywords = [f"{name} = {value!r}" for name, value in self._keywords.items()]
        ignored = keywords + ignored_in(self._sess_options) + ignored
        self.model = self._make_model()
        description = self.model.inspect()
        self._source = description["source"]
        self._inputs, self._outputs = description["inputs"], description["outputs"]
        self._output_names = [port["name"] for port in self._outputs]
        feedable = [*self._inputs, *self._source.get("overridable", ())]
        self._dtypes = {port["name"]: port["dtype"] for port in feedable}
        self._scalars = [port["name"] for port in feedable if not port["shape"]]
        on_gpu = any(target["name"].startswith("cuda") for target in description["targets"])
        self._name_providers(on_gpu, any(engine["backend"] == "tensorrt" for engine in description["engines"]))
        if providers and bool(self._chosen) != on_gpu:
            ignored.append(f"the providers: the model is compiled for {self._providers[0]}")
        return ignored

    def _open_hosted(self) -> list[str]:
        options = {"cache_dir": default_cache(), **self._chosen, **self._options}
        self._hosted = open_hosted(self._given, self._sess_options, options, self._keywords)
        self._output_names = [port.name for port in self._hosted.get_outputs()]
        feedable = [*self._hosted.get_inputs(), *self._hosted.get_overridable_initializers()]
        self._dtypes = {port.name: dtype for port in feedable if (dtype := dtype_named(port.type))}
        self._scalars = []  # ONNX Runtime is as lenient by itself, and gives an unknown rank as a scalar's.
        self._name_providers("cuda" in str(options.get("target")), options.get("offload") == "tensorrt")
        ignored = ["enable_fallback"] if "enable_fallback" in self._keywords else []
        if self._sess_options.has_providers():
            ignored += [f"{name}=, because the options hold providers of their own" for name in self._options]
        return ignored

    def _name_providers(self, on_gpu: bool, offloads: bool) -> None:
        self._providers = [TENSORRT] * offloads + [CUDA] * on_gpu + [CPU]
        self._provider_options = self.get_provider_options()  # insightface reads it.

    @property
    def _given(self) -> Any:
        return self._model_bytes if self._model_path is None else self._model_path

    def _make_model(self) -> Model:
        source = self._given
        asked = self._sess_options.intra_op_num_threads
        threads = asked if asked > 0 else None
        overrides = getattr(self._sess_options, "_dims", {})
        if is_artifact(source):
            if refused := [*self._options, *(f"size for '{name}'" for name in overrides)]:
                raise UsageError(f"the model is compiled already, so it takes no {', '.join(refused)}")
            return load(source, threads) if self._model_path else from_bytes(source, threads)
        options = {"cache_dir": default_cache(), **self._chosen, **self._options}
        return _compile_with_overrides(source, options, overrides)._with(threads)

    @cached_property
    def model(self) -> Model:
        """What runs, for all that a session does not offer. Where ONNX Runtime hosts that, this is a second compile."""
        report([f"{_HIDDEN}, for session.model"], 3)
        return self._make_model()

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[Any]:
        """With no names, gives every output.

        A list becomes an array of the input's type, and None counts as not fed. A scalar input takes any array of one
        element.
        """
        return self._run(output_names, input_feed, run_options, dictionaries=True)

    def _run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any, dictionaries: bool
    ) -> list[Any]:
        feed = {
            name: x if isinstance(x, np.ndarray) else self._array(name, x)
            for name, x in input_feed.items()
            if x is not None
        }
        for name in self._scalars:
            if isinstance(x := feed.get(name), np.ndarray) and x.size == 1:
                feed[name] = x.reshape(())
        if isinstance(output_names, str):
            raise UsageError(f"output_names must be a list, such as ['{output_names}']")
        for name in output_names or ():
            if name not in self._output_names:
                raise InputError(f"the model has no output '{name}'; its outputs are {', '.join(self._output_names)}")
        if self._hosted:
            return run_hosted(self._hosted, output_names, feed, run_options)
        if run_options is None:
            outputs = self.model._run(feed, None, None, False)
        else:
            with cancellation_of(run_options) as cancellation:
                outputs = self.model._run(feed, None, cancellation, False)
        if output_names:
            outputs = {name: outputs[name] for name in output_names}
        outputs = self.model._labels.decode(outputs, dictionaries)
        return [outputs[name] for name in output_names or self._output_names]

    def _array(self, name: str, value: Any) -> Any:
        if hasattr(value, "device_name"):
            return array_of(value)
        if not isinstance(value, list | tuple) or name not in self._dtypes:
            return value
        try:
            return np.array(value, self._dtypes[name])
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(f"input '{name}' cannot be made an array of {self._dtypes[name]}: {error}") from None

    def run_with_ort_values(
        self, output_names: Sequence[str] | None, input_dict_ort_values: Mapping[str, Any], run_options: Any = None
    ) -> list[OrtValue]:
        return list(map(OrtValue, self._run(output_names, input_dict_ort_values, run_options, dictionaries=False)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` on another thread. The error is empty if there is none."""

        def work() -> None:
            try:
                outputs, error = self.run(output_names, input_feed, run_options), ""
            except Error as failure:
                outputs, error = [], str(failure)
            callback(outputs, user_data, error)

        Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    @property
    def _sess(self) -> Any:
        """Optimum makes an `onnxruntime.IOBinding` of every session, used or not, which needs a real session."""
        if self._hosted:
            return self._hosted._sess
        from onnxruntime import datasets
        from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession as Original

        return Original(datasets.get_example("sigmoid.onnx"), providers=[CPU])._sess

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        if not isinstance(iobinding, IOBinding):
            if self._hosted:
                self._hosted.run_with_iobinding(iobinding, run_options)
                return
            raise UsageError(
                "Pliant cannot read ONNX Runtime's own IOBinding; use session.io_binding() or pliant.IOBinding"
            )
        if not iobinding._buffers:
            raise UsageError("no output is bound")
        iobinding._deliver(self._run(list(iobinding._buffers), iobinding._inputs, run_options, dictionaries=False))

    def get_inputs(self) -> list[NodeArg]:
        return list(self._hosted.get_inputs() if self._hosted else map(self._describe, self._inputs))

    def get_outputs(self) -> list[NodeArg]:
        return list(self._hosted.get_outputs() if self._hosted else map(self._describe, self._outputs))

    def _describe(self, port: Mapping[str, Any]) -> NodeArg:
        if "keys" in port:
            key = "string" if isinstance(port["keys"][0], str) else "int64"
            return NodeArg(port["name"], f"seq(map({key},{type_name(port['dtype'])}))", [])
        # The compiler calls an axis that has no name `input.dim0` or the like. insightface needs its "?" back.
        made_up = [f"{each['name']}.dim" for each in self._inputs]
        shape = [
            (placeholder or None) if any(stem in str(size) for stem in made_up) else size
            for size, placeholder in zip_longest(port["shape"], port.get("placeholders", ()))
        ]
        return NodeArg(port["name"], type_name("object" if "labels" in port else port["dtype"]), shape)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The first run that feeds one compiles the model again."""
        if self._hosted:
            return list(self._hosted.get_overridable_initializers())
        return list(map(self._describe, self._source.get("overridable", ())))

    def get_modelmeta(self) -> ModelMetadata:
        if self._hosted:
            theirs = self._hosted.get_modelmeta()
            return ModelMetadata(*(getattr(theirs, field.name) for field in fields(ModelMetadata)))
        header = self._source.get("header", {})
        texts = [
            header.get(key, "") for key in ("producer_name", "graph_name", "domain", "doc_string", "graph_doc_string")
        ]
        version = int(header.get("model_version", np.iinfo(np.int64).max))
        producer, graph, domain, description, graph_description = texts
        return ModelMetadata(
            producer, graph, domain, description, graph_description, version, dict(self._source.get("properties", {}))
        )

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self._providers}

    def set_providers(
        self, providers: Sequence[Provider] | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        report(self._open(providers, provider_options), 2)

    def get_session_options(self) -> Any:
        return self._sess_options

    def disable_fallback(self) -> None:
        """Pliant never falls back to another device."""

    def enable_fallback(self) -> None:
        report(["enable_fallback"], 2)

    def get_profiling_start_time_ns(self) -> int:
        """0, as in ONNX Runtime while it does not profile."""
        return int(self._hosted.get_profiling_start_time_ns()) if self._hosted else 0

    def end_profiling(self) -> str:
        """Only ONNX Runtime's own options write a profile. `model.profile` and `pliant explain` give Pliant's."""
        return str(self._hosted.end_profiling()) if self._hosted else ""
