"""Turns keyword arguments into the compiler's flags. The options themselves are declared in C++."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from pliant import _native
from pliant._errors import CompileError


def flags_for(options: Mapping[str, Any], folder: Path) -> list[str]:
    """Checks the options and spells them for the command line. Arrays are written into `folder`."""
    flags = []
    for name, value in options.items():
        try:
            option = _native.Option(name)
        except CompileError:
            if not options.get("plugins"):
                raise
            # Only the compiler can load a plugin, so it is left to check that one's options.
            flags += [f"--{name.replace('_', '-')}={text}" for text in _texts(value, None)]
            continue
        if name == "cache_dir" and value is False:
            continue
        if name == "calibrate" and not isinstance(value, str | os.PathLike | None):
            value = _write_samples(value, folder / "calibrate")  # noqa: PLW2901
        texts = _texts(value, folder if option.value_name.endswith(".npy") else None)
        if len(texts) > 1 and not option.repeatable:
            raise CompileError(f"option '{name}' takes one value, not {len(texts)}")
        for text in texts:
            option.check(os.fsencode(text))
            flags.append(f"--{option.flag}={text}")
    return flags


def _texts(value: object, arrays: Path | None) -> list[str]:
    """One text for each use of the flag. `arrays` is the folder for the values, if they are arrays."""
    if value is None:
        return []
    if not isinstance(value, Mapping):
        return [_text(item) for item in (value if isinstance(value, list | tuple) else [value])]
    if arrays:
        return [f"{name}={array_file(f'constant {name!r}', item, arrays)}" for name, item in value.items()]
    return [f"{name}={_text(item)}" for name, item in value.items()]


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ":".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def array_file(what: str, value: Any, folder: Path) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    array = _array(what, value)
    with NamedTemporaryFile(dir=folder, suffix=".npy", delete=False) as file:
        np.save(file, array)
    return file.name


def _array(what: str, value: Any) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise CompileError(f"{what} cannot be made an array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise CompileError(f"{what} has type {array.dtype}, which Pliant does not take")
    return array


def _write_samples(feeds: Any, folder: Path) -> Path:
    """Each feed is a dictionary of inputs by name, or a tuple of them in order. Its files bear its position."""
    if not isinstance(feeds, Iterable) or isinstance(feeds, bytes | np.ndarray):
        raise CompileError(f"calibrate takes a path or a list of feeds, not a {type(feeds).__name__}")
    feeds = [feeds] if isinstance(feeds, Mapping) else list(feeds)
    if not feeds:
        raise CompileError("calibrate has no feed")
    folder.mkdir()
    for number, feed in enumerate(feeds):
        path = folder / str(number).zfill(len(str(len(feeds))))
        if isinstance(feed, Mapping):
            with ZipFile(path.with_suffix(".npz"), "w") as archive:
                for name, value in feed.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                        np.save(file, _array(f"input {name!r} of calibrate[{number}]", value))
        else:
            path.mkdir()
            for position, value in enumerate(feed if isinstance(feed, tuple | list) else [feed]):
                np.save(path / f"input_{position}.npy", _array(f"input {position} of calibrate[{number}]", value))
    return folder
