"""Streams generated text over HTTP on Ray Serve. The requests that are under way at a replica share their steps.

    serve run examples.stream_on_ray:build model=build/models/smollm2 replicas=1
    curl --no-buffer localhost:8000 -d '{"prompt": "A compiler is", "max_new_tokens": 40}'

The folder must hold a tokenizer.json. Each line of an answer is JSON: {"text": ...} for a token, or {"error": ...}.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from pathlib import Path

from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from tokenizers import Tokenizer

import pliant

SEQUENCES = 32
SETTINGS = ("max_new_tokens", "temperature", "top_k", "top_p", "repetition_penalty", "seed")


@serve.deployment(max_ongoing_requests=SEQUENCES)
class Writer:
    def __init__(self, folder: str, threads: int) -> None:
        self.generator = pliant.Generator(folder, threads, max_sequences=SEQUENCES)
        self.tokenizer = Tokenizer.from_file(str(Path(folder, "tokenizer.json"))).compile()

    async def lines(self, prompt: list[int], stream: pliant.Stream) -> AsyncIterator[str]:
        pieces = self.tokenizer.decode_stream(prompt, skip_special_tokens=True)
        # If the client goes away, Serve cancels this, which closes the stream and frees its cache.
        with stream:
            try:
                while (token := await asyncio.to_thread(next, stream, None)) is not None:
                    yield json.dumps({"text": pieces.step(token) or ""}) + "\n"
            except pliant.Error as error:
                yield json.dumps({"error": str(error)}) + "\n"

    async def __call__(self, request: Request) -> Response:
        try:
            body = await request.json()
            if (
                not isinstance(body, dict)
                or not isinstance(body.get("prompt"), str)
                or set(body) - {"prompt", *SETTINGS}
            ):
                raise ValueError(f"expected JSON with a text as 'prompt', and any of {', '.join(SETTINGS)}")
            prompt = self.tokenizer.encode(body.pop("prompt"), encode_special_tokens=True, padding=None).ids
            stream = self.generator.stream(prompt, **body)
        except (ValueError, pliant.InputError) as error:
            return JSONResponse({"error": str(error)}, 400)
        return StreamingResponse(self.lines(prompt, stream), media_type="application/x-ndjson")


def build(arguments: dict[str, str]) -> serve.Application:
    replicas, threads = int(arguments.get("replicas", 1)), int(arguments.get("threads", 1))
    writer = Writer.options(num_replicas=replicas, ray_actor_options={"num_cpus": threads})
    return writer.bind(str(Path(arguments["model"]).absolute()), threads)
