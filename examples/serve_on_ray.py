"""Serves an artifact over HTTP on Ray Serve, and runs the requests that arrive together as one batch.

    serve run examples.serve_on_ray:build model=model.pliant replicas=2
    curl localhost:8000 -d '{"x": [0.5, 1.5, 2.5]}'

A request is one row of each input, and its answer one row of each output.
"""

import asyncio
from collections import defaultdict

import numpy as np
from ray import serve
from starlette.responses import JSONResponse

import pliant


@serve.deployment(max_ongoing_requests=64)
class Predictor:
    def __init__(self, path):
        self.model = pliant.load(path, threads=1)
        self.dtypes = {port["name"]: port["dtype"] for port in self.model.inspect()["inputs"]}

    def run(self, rows):
        """An answer or an error for each of some rows of one shape. A bad row spoils no other."""
        try:
            outputs = self.model.run({name: np.stack([row[name] for row in rows]) for name in self.dtypes})
        except pliant.InputError as error:
            return [error] if len(rows) == 1 else [self.run([row])[0] for row in rows]
        return [{name: array[i].tolist() for name, array in outputs.items()} for i in range(len(rows))]

    @serve.batch(max_batch_size=32, batch_wait_timeout_s=0.005)
    async def predict(self, rows):
        by_shape, answers = defaultdict(list), {}
        for number, row in enumerate(rows):
            by_shape[tuple(array.shape for array in row.values())].append(number)
        for numbers in by_shape.values():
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
    return Predictor.options(num_replicas=int(arguments.get("replicas", 1))).bind(arguments["model"])
