"""Serves an artifact over HTTP on Ray Serve, and runs the requests that arrive together as one batch.

    serve run examples.serve_on_ray:build model=model.pliant replicas=2
    curl localhost:8000 -d '{"x": [0.5, 1.5, 2.5]}'

A request is one row of each input, and its answer one row of each output. For a text model, add mask=attention_mask.
Requests of different lengths are then padded into one batch, and Pliant skips the padding.
"""

import asyncio
from collections import defaultdict

import numpy as np
from ray import serve
from starlette.responses import JSONResponse

import pliant


def stack(arrays):
    """Pads vectors with zeros on the right."""
    longest = max(array.size for array in arrays)
    return np.stack([np.pad(array, (0, longest - array.size)) if array.ndim == 1 else array for array in arrays])


@serve.deployment(max_ongoing_requests=64)
class Predictor:
    def __init__(self, path, mask):
        self.model, self.mask = pliant.load(path, threads=1), mask
        # The second axis of these runs along the text.
        ports = self.model.inspect()["outputs"]
        self.trimmed = {port["name"] for port in ports if mask and any(isinstance(n, str) for n in port["shape"][1:2])}
        self.dtypes = {port["name"]: port["dtype"] for port in self.model.inspect()["inputs"]}

    def run(self, rows):
        """An answer or an error for each of some rows that fit one batch. A bad row spoils no other."""
        try:
            outputs = self.model.run({name: stack([row[name] for row in rows]) for name in self.dtypes})
        except pliant.InputError as error:
            return [error] if len(rows) == 1 else [self.run([row])[0] for row in rows]
        return [{name: self.cut(name, array[i], row) for name, array in outputs.items()} for i, row in enumerate(rows)]

    def cut(self, name, array, row):
        return (array[: row[self.mask].size] if name in self.trimmed else array).tolist()

    def group_of(self, row):
        """Rows go together if their shapes are equal, or if each input has one value for each token."""
        shapes = tuple(array.shape for array in row.values())
        return "text" if self.mask and set(shapes) == {(row[self.mask].size,)} else shapes

    @serve.batch(max_batch_size=32, batch_wait_timeout_s=0.005)
    async def predict(self, rows):
        groups, answers = defaultdict(list), {}
        for number, row in enumerate(rows):
            groups[self.group_of(row)].append(number)
        for numbers in groups.values():
            # A run releases the GIL, so the next batch gathers meanwhile.
            answers.update(zip(numbers, await asyncio.to_thread(self.run, [rows[i] for i in numbers]), strict=True))
        return [answers[number] for number in range(len(rows))]

    async def __call__(self, request):
        try:
            body = await request.json()
            row = {name: np.array(body[name], dtype) for name, dtype in self.dtypes.items()}
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            return JSONResponse({"error": f"expected JSON with arrays for {list(self.dtypes)}: {error!r}"}, 400)
        answer = await self.predict(row)
        return JSONResponse({"error": str(answer)}, 400) if isinstance(answer, Exception) else answer


def build(arguments):
    replicas = int(arguments.get("replicas", 1))
    return Predictor.options(num_replicas=replicas).bind(arguments["model"], arguments.get("mask"))
