"""A session of ONNX Runtime's with Pliant as its provider. Only that can see all that its `SessionOptions` hold."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import Lock
from typing import Any

from pliant import ep
from pliant._errors import CompileError, Error, InputError, LimitError
from pliant._model import is_artifact
from pliant._options import flags_for
from pliant._scratch import scratch_folder
from pliant._session_options import CPU, RunOptions

# From this release on, a plug-in can be chosen by name, which adds no provider to the options.
_OLDEST = (1, 26)
# As in provider/Settings.cpp, and with `plugins`, whose own options the provider cannot check.
_NOT_FOR_THE_PROVIDER = ("constants", "overrides", "state", "export", "export_name", "stop_after", "task", "plugins")
_SPIN_DURATION = "session.intra_op.spin_duration_us"
_ABOUT_SPINNING = (_SPIN_DURATION, "session.intra_op.allow_spinning", "session.force_spinning_stop")
_preparing = Lock()


def is_foreign(sess_options: object) -> bool:
    return any(kind.__module__.startswith("onnxruntime.") for kind in type(sess_options).__mro__)


def obstacle(source: Any, options: Mapping[str, Any]) -> str | None:
    """Why ONNX Runtime cannot host this model, if it cannot."""
    import onnxruntime

    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < _OLDEST:
        return f"ONNX Runtime is older than {_OLDEST[0]}.{_OLDEST[1]}"
    if is_artifact(source):
        return "the model is compiled already"
    if isinstance(source, str) and source.endswith((".mlir", ".mlirbc")):
        return "the model is not ONNX"
    return next((f"{name}= is given" for name in _NOT_FOR_THE_PROVIDER if options.get(name)), None)


def _has_entry(sess_options: Any, key: str) -> bool:
    try:
        sess_options.get_session_config_entry(key)
    except RuntimeError:
        return False
    return True


def _shorten_spinning(sess_options: Any) -> None:
    """Idle threads then spin for as long as Pliant's own do.

    ONNX Runtime's spin for tens of milliseconds, in which an encoder's session takes cores from its decoder's.
    """
    if not any(_has_entry(sess_options, key) for key in _ABOUT_SPINNING):
        sess_options.add_session_config_entry(_SPIN_DURATION, "1000")


@contextmanager
def _optimized_model_written(source: Any, sess_options: Any) -> Iterator[None]:
    """ONNX Runtime cannot save a graph that has compiled parts, so a session without any does."""
    from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession

    path = sess_options.optimized_model_filepath
    if not path or sess_options.has_providers():
        yield
        return
    InferenceSession(source, sess_options, [CPU])
    sess_options.optimized_model_filepath = ""
    try:
        yield
    finally:
        sess_options.optimized_model_filepath = path


def open_hosted(source: Any, sess_options: Any, options: Mapping[str, Any], keywords: Mapping[str, Any]) -> Any:
    """`options` are compile options, and `keywords` ONNX Runtime's own."""
    import onnxruntime

    # The name in the package itself may have been given to Pliant's class.
    from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession

    with _preparing:
        _shorten_spinning(sess_options)
        if all(device.ep_name != ep.get_ep_name() for device in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library(ep.get_ep_name(), ep.get_library_path())
    if hasattr(source, "SerializeToString"):
        source = source.SerializeToString()
    with scratch_folder() as folder:
        texts = {
            name: ",".join(flag.partition("=")[2] for flag in flags_for({name: value}, folder))
            for name, value in {**options, "cache_dir": options["cache_dir"] or "off"}.items()
        }
        own = (ep.get_ep_name(), {name: text for name, text in texts.items() if text})
        providers = None if sess_options.has_providers() else [own, CPU]
        try:
            with _optimized_model_written(source, sess_options):
                return InferenceSession(source, sess_options, providers, **{**keywords, "enable_fallback": False})
        except Exception as error:
            raise CompileError(str(error)) from error


@contextmanager
def _own_kind(run_options: Any) -> Iterator[Any]:
    if not isinstance(run_options, RunOptions):
        yield run_options
        return
    from onnxruntime.capi import _pybind_state

    with run_options._leading(_pybind_state.RunOptions()) as follower:
        yield follower


def run_hosted(session: Any, names: Sequence[str] | None, feed: Mapping[str, Any], run_options: Any) -> list[Any]:
    """Its errors become Pliant's."""
    with _own_kind(run_options) as options:
        try:
            outputs: list[Any] = session.run(names, feed, options)
        except Exception as error:
            if options is not None and options.terminate:
                raise LimitError("the run was cancelled") from error
            is_input = isinstance(error, ValueError) or type(error).__name__ == "InvalidArgument"
            raise (InputError if is_input else Error)(str(error)) from error
    return outputs
