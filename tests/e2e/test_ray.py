"""Ray Data and Ray Serve, on a cluster of this machine alone."""

import json
import os
import signal
import socket
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import ray
from ray import serve

import language_models as lm
import pliant
import pliant.ray
from small_models import TABLE, lookup

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def compiled():
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    paths = {"PYTHONPATH": f"{ROOT}:{ROOT}/tests/e2e"}
    ray.init(
        "local",
        num_cpus=4,
        include_dashboard=False,
        object_store_memory=100 << 20,
        runtime_env={"env_vars": paths},
        _node_ip_address="127.0.0.1",
    )
    yield pliant.compile(lookup())
    ray.shutdown()


def rows(count):
    ids = np.arange(count * 3).reshape(count, 3) % 10
    blocks = [{"row": np.arange(count), "tokens": ids, "mask": np.ones((count, 3), np.float32)}]
    return ray.data.from_items(
        [{name: column[i] for name, column in blocks[0].items()} for i in range(count)], override_num_blocks=20
    )


class Doomed(pliant.ray.Predictor):
    """The first worker to meet row 95 dies with its batch computed and not handed over."""

    def __call__(self, batch):
        outputs = super().__call__(batch)
        outputs["maps"] = np.full(len(batch["row"]), Path("/proc/self/maps").read_text().count("pliant-artifact"))
        if 95 in batch["row"] and not (mark := Path(os.environ["MARK"])).exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return outputs


def test_no_row_is_lost_or_doubled_when_a_worker_is_killed(compiled, tmp_path, monkeypatch):
    monkeypatch.setattr(pliant.ray, "Predictor", Doomed)
    environment = {"env_vars": {"MARK": str(tmp_path / "killed")}}
    scored = pliant.ray.predict(
        rows(200), compiled, batch_size=4, workers=2, columns={"ids": "tokens"}, runtime_env=environment
    ).take_all()
    assert (tmp_path / "killed").exists()
    assert sorted(row["row"] for row in scored) == list(range(200))
    for row in scored:
        np.testing.assert_array_equal(row["vectors"], TABLE[row["tokens"]])
        assert row["maps"] == 1


def test_a_path_and_a_missing_column(compiled, tmp_path):
    compiled.save(path := tmp_path / "m.pliant")
    scored = pliant.ray.predict(rows(20), path, columns={"ids": "tokens"}, keep=False).take_all()
    assert [set(row) for row in scored] == [{"vectors", "flipped"}] * 20
    with pytest.raises(pliant.InputError, match="input 'ids' needs the column 'ids', but the data has mask"):
        pliant.ray.Predictor(path)({"mask": np.ones((1, 3), np.float32)})


@pytest.fixture(scope="module")
def post(compiled):
    """Starts Ray Serve, and gives a function that sends JSON to a route of it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def send(route, body):
        try:
            return opener.open(f"http://127.0.0.1:{port}{route}", json.dumps(body).encode())
        except urllib.error.HTTPError as error:
            return error

    serve.start(http_options={"host": "127.0.0.1", "port": port})
    yield send
    serve.shutdown()


def test_the_serve_example(compiled, post, tmp_path):
    from examples.serve_on_ray import build

    def ask(ids):
        response = post("/", {"ids": ids, "mask": [1] * len(ids)})
        return {"status": response.status, **json.load(response)}

    compiled.save(path := tmp_path / "m.pliant")
    serve.run(build({"model": str(path), "mask": "mask"}))
    requests = [[i % 10] * (1 + i % 3) for i in range(24)]
    with ThreadPoolExecutor(16) as pool:
        bad, malformed, *answers = pool.map(ask, [[77], ["text"], *requests])
    assert (bad["status"], malformed["status"]) == (400, 400)
    assert "index 77 is out of range" in bad["error"]
    for ids, answer in zip(requests, answers, strict=True):
        np.testing.assert_array_equal(np.float32(answer["vectors"]), TABLE[ids])


def test_the_streaming_example(post, tmp_path):
    from examples.stream_on_ray import build

    def ask(body):
        response = post("/write", body)
        return response.status, [json.loads(line) for line in response]

    lm.write(tmp_path, tokenizer=lm.TOKENIZER, config={"n_positions": 12})
    pliant.compile(lm.decoder(), state="auto").save(tmp_path / "model.pliant")
    serve.run(build({"model": str(tmp_path)}), name="writer", route_prefix="/write")
    bodies = [{"prompt": "w1 w2", "max_new_tokens": count} for count in (5, 20, -1)]
    with ThreadPoolExecutor(4) as pool:
        short, long, bad, malformed = pool.map(ask, [*bodies, ["w1"]])
    expected = [{"text": f" w{token}"} for token in lm.Reference(lm.decoder()).greedy([1, 2], 10)]
    assert short == (200, expected[:5])
    assert long == (200, [*expected, {"error": "the sequence would have 13 tokens, but max_length is 12"}])
    assert (bad[0], malformed[0]) == (400, 400)
