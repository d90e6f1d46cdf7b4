"""`pliant bench --profile` and `--trace`. Nothing here depends on how fast anything is."""

import itertools
import json

import pytest

import pliant
from small_models import WIDTH, build, cli, layers

ODD_NAME = 'a "b" \\ </script> %s {0}\n\té'


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bench(model, *flags, status=0, **options):
    pliant.compile(model, **options).save("model.pliant")
    return cli("bench", "model.pliant", "--runs", 2, "--threads", 1, *flags, status=status)


@pytest.mark.parametrize("rows", [1, 1000])
def test_work_is_counted_at_the_measured_size(rows):
    report = json.loads(bench(layers(), "--dim", f"rows={rows}", "--profile", "--json").stdout)
    peak, bandwidth = report["roofline"]["flops_per_second"], report["roofline"]["bytes_per_second"]
    assert [kernel["nodes"] for kernel in report["kernels"]] == [["first", "relu"], ["second"]]
    assert sum(kernel["share"] for kernel in report["kernels"]) == pytest.approx(1)
    for kernel in report["kernels"]:
        assert kernel["flops"] == pytest.approx(2 * rows * WIDTH * WIDTH, rel=0.01)
        assert kernel["bytes"] == 4 * (WIDTH * WIDTH + 2 * rows * WIDTH)
        least = {"compute": kernel["flops"] / peak, "memory": kernel["bytes"] / bandwidth}
        assert least[kernel["bound"]] == max(least.values())
        assert kernel["roofline_share"] == pytest.approx(max(least.values()) * 1e3 / kernel["median_ms"])


def test_table_has_the_limits_and_a_line_for_each_kernel():
    lines = bench(layers(), "--dim", "rows=1000", "--profile").stdout.splitlines()
    assert any(line.startswith("FMA peak") for line in lines)
    assert lines[-3].split() == ["#", "ms", "share", "MFLOP", "MB", "roofline", "bound", "kernel", "nodes"]
    assert lines[-2].endswith("first, relu")
    assert lines[-1].split()[3:5] == ["131.072", "2.310"]


def test_work_that_the_data_decides_is_unknown():
    model = build(
        "fill (int64[2] sizes) => (float[a, b] y) { [fill] y = ConstantOfShape<value = float[1] {7}>(sizes) }"
    )
    kernel = json.loads(bench(model, "--profile", "--json").stdout)["kernels"][-1]
    assert (kernel["bytes"], kernel["bound"], kernel["roofline_share"]) == (None, None, None)
    assert bench(model, "--profile").stdout.splitlines()[-1].split()[4:6] == ["?", "?"]


def test_peak_is_that_of_the_artifacts_vectors():
    report = json.loads(bench(layers(), "--profile", "--json", target="cpu:x86-64-v3").stdout)
    assert report["roofline"]["vector_bits"] == 256


def test_trace_keeps_node_names_as_text(tmp_path):
    model = layers()
    model.graph.node[2].name = ODD_NAME
    kernels = json.loads(bench(model, "--trace", "trace.json", "--json").stdout)["kernels"]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["args"] for event in events] == kernels
    assert events[1]["args"]["nodes"] == [ODD_NAME]
    assert [(event["ph"], event["name"]) for event in events] == [("X", kernel["name"]) for kernel in kernels]
    assert [event["dur"] for event in events] == pytest.approx([kernel["median_ms"] * 1e3 for kernel in kernels])
    assert all(b["ts"] == pytest.approx(a["ts"] + a["dur"]) for a, b in itertools.pairwise(events))


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--trace", "kept", "--memory-limit", 8], 1, "memory limit"),
        (["--trace", "gone/trace.json"], 1, "cannot write gone/trace.json"),
        (["--trace", "./model.pliant"], 2, "would replace the model"),
    ],
)
def test_failed_trace_changes_no_file(tmp_path, flags, status, message):
    (tmp_path / "kept").write_text("precious")
    assert message in bench(layers(), *flags, status=status).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept", "model.pliant"]
    assert (tmp_path / "kept").read_text() == "precious"
    assert len(pliant.load("model.pliant").inspect()["kernels"]) == 2
