"""Races Pliant on an NVIDIA GPU against whichever of its rivals run there, and prints a Markdown table.

Every engine takes and gives arrays on the host, and computes in float32 with TF32 off.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

from bench import engines, extras, table
from bench.arguments import common_parser, model_names
from bench.engines import Run
from bench.race import Engine, race
from bench.turns import EngineError
from bench.workloads import Array, Feed, model_file, profile_of


def ask_driver(question: str) -> str:
    command = ["nvidia-smi", f"--query-gpu={question}", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[0]
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: there is no NVIDIA GPU here: {error}")


def pliant_offloaded(model: Path, threads: int, target: str) -> Run:
    return engines.pliant(model, threads, target=target, offload="tensorrt", dims=profile_of(model))


def onnxruntime_cuda(model: Path, threads: int) -> Run:
    import onnxruntime as ort

    session = ort.InferenceSession(model, providers=[("CUDAExecutionProvider", {"use_tf32": 0})])
    if "CUDAExecutionProvider" not in session.get_providers():
        raise RuntimeError("its CUDA provider does not load")
    return lambda feed: session.run(None, feed)


def tensorrt(model: Path, threads: int) -> Run:
    import onnx
    import tensorrt as trt
    import torch

    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(str(model)):
        raise RuntimeError(str(parser.get_error(0)))
    graph, bounds = onnx.load(model, load_external_data=False).graph, profile_of(model)
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    config.clear_flag(trt.BuilderFlag.TF32)
    for port in graph.input:
        axes = [bounds.get(axis.dim_param, (axis.dim_value,) * 3) for axis in port.type.tensor_type.shape.dim]
        profile.set_shape(port.name, *zip(*axes, strict=True))
    config.add_optimization_profile(profile)
    engine = trt.Runtime(logger).deserialize_cuda_engine(builder.build_serialized_network(network, config))
    context, stream = engine.create_execution_context(), torch.cuda.Stream()

    def run(feed: Feed) -> list[Array]:
        with torch.cuda.stream(stream):
            tensors = {name: torch.from_numpy(array).cuda() for name, array in feed.items()}
            for name, tensor in tensors.items():
                context.set_input_shape(name, tuple(tensor.shape))
            for port in graph.output:
                tensors[port.name] = torch.empty(tuple(context.get_tensor_shape(port.name)), device="cuda")
            # An empty tensor has no address, and TensorRT wants one.
            spare = torch.empty(1, device="cuda")
            for name, tensor in tensors.items():
                context.set_tensor_address(name, tensor.data_ptr() or spare.data_ptr())
            context.execute_async_v3(stream.cuda_stream)
            return [tensors[port.name].cpu().numpy() for port in graph.output]

    return run


def main() -> None:
    arguments = common_parser(__doc__).parse_args()
    target = "cuda:sm_" + ask_driver("compute_cap").replace(".", "")
    rivals: dict[str, Engine] = {
        "torch.compile": partial(extras.torch_compile, device="cuda"),
        "ONNX Runtime CUDA": onnxruntime_cuda,
        "TensorRT": tensorrt,
    }
    others: dict[str, Engine] = {"Pliant with TensorRT": partial(pliant_offloaded, target=target), **rivals}
    entrants: dict[str, Engine] = {
        table.OURS: partial(engines.pliant, target=target, **dict(arguments.option)),
        **others,
    }
    rows: list[table.Row] = []
    notes: list[str] = []
    print(table.header(list(entrants)), flush=True)
    for name in model_names(arguments.models):
        for row in race(
            model_file(arguments.folder, name), entrants, max(arguments.threads), arguments.turns, notes, others
        ):
            rows.append(row)
            print(table.line(row, list(entrants), list(rivals)), flush=True)
    print(f"\n{ask_driver('name')}, {table.machine()}.\n")
    for rival in rivals:
        if met := [row for row in rows if rival in row.times]:
            print(f"- {table.summary(met, [rival])}")
    for note in notes:
        print(f"- {note}")


if __name__ == "__main__":
    try:
        main()
    except EngineError as failure:
        sys.exit(f"error: {failure}")
