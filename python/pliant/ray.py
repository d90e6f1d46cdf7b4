"""Batch inference on Ray Data."""

import math
import os
from collections.abc import Mapping
from typing import Any

import ray
from numpy.typing import NDArray

from pliant._errors import InputError, UsageError
from pliant._model import Model, load

Batch = dict[str, NDArray[Any]]


class Predictor:
    """A class for `Dataset.map_batches`. Each worker makes one, and so loads the artifact once."""

    def __init__(
        self,
        source: Any,
        threads: int = 1,
        columns: Mapping[str, str] | None = None,
        keep: bool = True,
        map_file: bool = False,
    ) -> None:
        """`source` is a path that every worker can read, a `Model`, or a reference to one in Ray's object store."""
        if isinstance(source, ray.ObjectRef):
            source = ray.get(source)
        self._model = source._with(threads) if isinstance(source, Model) else load(source, threads, map_file=map_file)
        names = [port["name"] for port in self._model.inspect()["inputs"]]
        self._columns = {name: name for name in names} | dict(columns or {})
        self._keep = keep

    def __call__(self, batch: Batch) -> Batch:
        for name, column in self._columns.items():
            if column not in batch:
                raise InputError(f"input '{name}' needs the column '{column}', but the data has {', '.join(batch)}")
            if batch[column].dtype == object:
                raise InputError(f"the rows of the column '{column}' differ in shape; pad them to one length first")
        feed = {name: batch[column] for name, column in self._columns.items()}
        outputs = self._model._labels.decode(self._model._run(feed, None, None, False), dictionaries=False)
        rows = len(next(iter(batch.values())))
        for name, output in outputs.items():
            if output.shape[:1] != (rows,):
                raise InputError(f"output '{name}' has shape {list(output.shape)}, so it is no column of {rows} rows")
            if self._keep and name in batch:
                raise InputError(
                    f"output '{name}' would replace the column of that name; rename it, or pass keep=False"
                )
        return batch | outputs if self._keep else outputs


def predict(
    dataset: Any,
    model: Model | str | os.PathLike[str],
    *,
    batch_size: int = 64,
    workers: int | None = None,
    threads: int = 1,
    columns: Mapping[str, str] | None = None,
    keep: bool = True,
    map_file: bool = False,
    **remote: Any,
) -> Any:
    """Adds a column to a `ray.data.Dataset` for each output. The batches of a worker that dies are run again.

    Args:
        dataset: It has a column for each input.
        model: A `Model`, which is sent to the workers, or the path of an artifact that all of them can read.
        batch_size: The most rows in one run.
        workers: By default, as many as there is work and room for.
        threads: For each worker, which reserves as many CPUs.
        columns: The column for each input whose own name is not that of its column.
        keep: Whether the dataset's own columns stay.
        map_file: For a path: the workers on one machine share its memory, as with `pliant.load`.
        remote: For Ray, such as `num_gpus=1`.
    """
    if min(batch_size, threads, 1 if workers is None else workers) < 1:
        raise UsageError("batch_size, workers and threads must be positive")
    source = ray.put(model) if isinstance(model, Model) else os.path.abspath(model)
    pool = (
        ray.data.ActorPoolStrategy(size=workers)
        if workers
        else ray.data.ActorPoolStrategy(min_size=1, max_size=math.inf)
    )
    return dataset.map_batches(
        Predictor,
        fn_constructor_args=(source, threads, columns, keep, map_file),
        batch_size=batch_size,
        batch_format="numpy",
        compute=pool,
        **{"num_cpus": threads} | remote,
    )
