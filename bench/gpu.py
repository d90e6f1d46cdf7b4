"""The entrants and shapes of the race on a GPU, which the GPU kit runs.

Every engine computes in float16, and takes and gives the float32 model's arrays on the host.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from bench import engines, table
from bench.engines import Run
from bench.extras import module_of
from bench.race import Engine
from bench.workloads import SETS, Array, Feed, Shape, Workload, decoding, model_file, profile_of, text

COMPILED = "torch.compile"
WITHOUT_GRAPHS = "Pliant without graphs"
NEW_TOKENS = 32
# A batch that fills a GPU, or for the decoder a long prompt.
LARGE: dict[str, list[Shape]] = {
    **{name: [(32, 224)] for name in ("resnet18", "resnet50", "mobilenet_v2", "vit_small")},
    **{name: [(32, 128)] for name in ("minilm", "bert_base")},
    "llama_135m": [(512, 0)],
    "mlp": [(16384,)],
}
# With random weights, its narrow layers magnify rounding about so many times more than the other models do.
MAGNIFICATION = {"mobilenet_v2": 3}
# The tolerance tells a wrong answer from any entrant's rounding. The kit's stage `zoo` is stricter with Pliant.
RACED = {
    name: replace(workload, shapes=workload.shapes + LARGE.get(name, []), tolerance=0.04 * MAGNIFICATION.get(name, 1))
    for name, workload in (SETS["zoo"] | SETS["padded"]).items()
}
PROMPTS = Workload(text, [(1, 16), (8, 16)], tolerance=0.01)


def saved(model: Path, threads: int, artifact: Path, **environment: str) -> Run:
    os.environ.update(environment)
    return engines.artifact(artifact, threads)


def pliant_offloaded(model: Path, threads: int, target: str) -> Run:
    dims = profile_of(model, RACED[model.stem].shapes)
    return engines.pliant(model, threads, target=target, precision="f16", offload="tensorrt", dims=dims)


def device_of_pytorch(target: str) -> tuple[str, Any]:
    """With its type of float. PyTorch has no OpenCL, and on a CPU its float16 is too slow."""
    import torch

    return ("cpu", torch.float32) if target == "opencl" else ("cuda", torch.float16)


def on_device(run: Callable[..., Any], device: str, floats: Any) -> Run:
    """For a function of tensors. Types are converted on the device, where that costs least."""
    import torch

    def upload(array: Array) -> Any:
        tensor = torch.from_numpy(array).to(device)
        return tensor.to(floats) if tensor.is_floating_point() else tensor

    def run_arrays(feed: Feed) -> list[Array]:
        outputs = run(*map(upload, feed.values()))
        return [output.float().cpu().numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

    return run_arrays


def pytorch(model: Path, threads: int, target: str, compiled: bool) -> Run:
    import torch

    module = module_of(model, threads).to(*device_of_pytorch(target))
    return on_device(torch.compile(module, dynamic=True) if compiled else module, *device_of_pytorch(target))


def in_halves(model: Path) -> Path:
    """These rivals keep the types of the file that they are given."""
    return model_file(model.parent, f"{model.stem}_f16")


def onnxruntime_cuda(model: Path, threads: int) -> Run:
    import onnxruntime as ort

    if "CUDAExecutionProvider" not in ort.get_available_providers():
        raise RuntimeError("this build of it has no CUDA provider")
    session = ort.InferenceSession(in_halves(model), providers=["CUDAExecutionProvider"])
    if "CUDAExecutionProvider" not in session.get_providers():
        raise RuntimeError("its CUDA provider does not load")

    def run(feed: Feed) -> list[Array]:
        halved = {name: array.astype(np.float16) if array.dtype.kind == "f" else array for name, array in feed.items()}
        return [output.astype(np.float32) for output in session.run(None, halved)]

    return run


def tensorrt(model: Path, threads: int) -> Run:
    import onnx
    import tensorrt as trt
    import torch

    logger, source = trt.Logger(trt.Logger.ERROR), in_halves(model)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(str(source)):
        raise RuntimeError(str(parser.get_error(0)))
    graph, bounds = onnx.load(source, load_external_data=False).graph, profile_of(source, RACED[model.stem].shapes)
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    for port in graph.input:
        axes = [bounds.get(axis.dim_param, (axis.dim_value,) * 3) for axis in port.type.tensor_type.shape.dim]
        profile.set_shape(port.name, *zip(*axes, strict=True))
    config.add_optimization_profile(profile)
    engine = trt.Runtime(logger).deserialize_cuda_engine(builder.build_serialized_network(network, config))
    context = engine.create_execution_context()
    # TensorRT waits more often on the default stream. This process is the engine's alone.
    torch.cuda.set_stream(stream := torch.cuda.Stream())
    # An empty tensor has no address, and TensorRT wants one.
    spare = torch.empty(1, device="cuda")

    def run(*inputs: Any) -> tuple[Any, ...]:
        for port, tensor in zip(graph.input, inputs, strict=True):
            context.set_input_shape(port.name, tuple(tensor.shape))
        shapes = (tuple(context.get_tensor_shape(port.name)) for port in graph.output)
        outputs = tuple(torch.empty(shape, dtype=torch.float16, device="cuda") for shape in shapes)
        for port, tensor in zip([*graph.input, *graph.output], inputs + outputs, strict=True):
            context.set_tensor_address(port.name, tensor.data_ptr() or spare.data_ptr())
        context.execute_async_v3(stream.cuda_stream)
        return outputs

    return on_device(run, "cuda", torch.float16)


def entrants(target: str, artifact: Path) -> dict[str, Engine]:
    """`artifact` is the model, compiled for the target. On OpenCL the only rival is eager PyTorch, on the CPU."""
    found: dict[str, Engine] = {
        table.OURS: partial(saved, artifact=artifact),
        "PyTorch": partial(pytorch, target=target, compiled=False),
    }
    if target != "opencl":
        found[WITHOUT_GRAPHS] = partial(saved, artifact=artifact, PLIANT_CUDA_GRAPHS="0")
        found[COMPILED] = partial(pytorch, target=target, compiled=True)
        found["ONNX Runtime CUDA"] = onnxruntime_cuda
    if target != "opencl" and find_spec("tensorrt"):
        found |= {"Pliant with TensorRT": partial(pliant_offloaded, target=target), "TensorRT": tensorrt}
    return found


def pliant_generator(model: Path, threads: int, target: str) -> Run:
    """As each of the `generators`, it takes the prompts as `input_ids`, and gives their greedy continuations."""
    import pliant

    generator = pliant.Generator(model, threads=threads, target=target, precision="f16", guess=False)
    return lambda feed: [np.array(generator.generate(feed["input_ids"].tolist(), max_new_tokens=NEW_TOKENS))]


def pytorch_generator(model: Path, threads: int, target: str, compiled: bool) -> Run:
    """The cache stays on the device. Only the steps are compiled, since the prompt's run would take a compile more."""
    import torch

    device, floats = device_of_pytorch(target)
    module = module_of(model, threads).to(device, floats)
    step = torch.compile(module, dynamic=True) if compiled else module
    _, *empty = (torch.from_numpy(array).to(device, floats) for array in decoding(1, 0).values())

    def run(feed: Feed) -> list[Array]:
        prompts = torch.from_numpy(feed["input_ids"]).to(device)
        logits, *cache = module(prompts, *(part.expand(len(prompts), -1, -1, -1) for part in empty))
        tokens = [logits[:, -1:].argmax(-1)]
        while len(tokens) < NEW_TOKENS:
            logits, *cache = step(tokens[-1], *cache)
            tokens.append(logits[:, -1:].argmax(-1))
        return [torch.cat(tokens, 1).cpu().numpy()]

    return run


def generators(target: str) -> dict[str, Engine]:
    found: dict[str, Engine] = {
        table.OURS: partial(pliant_generator, target=target),
        "PyTorch": partial(pytorch_generator, target=target, compiled=False),
    }
    if target != "opencl":
        found[COMPILED] = partial(pytorch_generator, target=target, compiled=True)
    return found


def shortfall(reference: Run, feed: Feed, outputs: list[Array]) -> float:
    """The most by which a chosen token's logit lies below the best one in float32, over the range of the logits.

    Rounding may well pick the other of two close tokens, after which two right texts have nothing in common.
    """
    prompts, (tokens,) = feed["input_ids"], outputs
    if tokens.shape != (len(prompts), NEW_TOKENS):
        return float("inf")
    worst = 0.0
    for prompt, chosen in zip(prompts, tokens, strict=True):
        whole = np.concatenate([prompt, chosen[:-1]])[None]
        logits = reference({**decoding(1, 0), "input_ids": whole})[0][0, -NEW_TOKENS:]
        gaps = logits.max(1) - logits[np.arange(NEW_TOKENS), chosen]
        worst = max(worst, float((gaps / np.ptp(logits, axis=1)).max()))
    return worst


def by_likelihood(reference: Run, feed: Feed) -> Callable[[list[Array]], float]:
    return partial(shortfall, reference, feed)
