"""The entrants and shapes of the race on a GPU, which the GPU kit runs.

Every engine takes and gives arrays on the host, and computes in float32 with TF32 off.
"""

from functools import partial
from pathlib import Path

from bench import engines, extras, table
from bench.engines import Run
from bench.race import Engine
from bench.workloads import Array, Feed, Shape, profile_of

# A small batch, where launches take the time, and one that fills a GPU. The decoder's are a step and a long prompt.
SHAPES: dict[str, list[Shape]] = {
    **{name: [(1, 224), (32, 224)] for name in ("resnet18", "resnet50", "mobilenet_v2", "vit_small")},
    **{name: [(1, 16), (32, 128)] for name in ("minilm", "bert_base")},
    "llama_135m": [(1, 300), (512, 0)],
    "mlp": [(1,), (16384,)],
}


def pliant_offloaded(model: Path, threads: int, target: str) -> Run:
    return engines.pliant(model, threads, target=target, offload="tensorrt", dims=profile_of(model, SHAPES[model.stem]))


def onnxruntime_cuda(model: Path, threads: int) -> Run:
    import onnxruntime as ort

    if "CUDAExecutionProvider" not in ort.get_available_providers():
        raise RuntimeError("this build of it has no CUDA provider")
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
    graph, bounds = onnx.load(model, load_external_data=False).graph, profile_of(model, SHAPES[model.stem])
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


def entrants(target: str) -> dict[str, Engine]:
    """None of the rivals uses OpenCL, so beside that target there is only eager PyTorch, on the CPU."""
    ours: dict[str, Engine] = {table.OURS: partial(engines.pliant, target=target)}
    if target == "opencl":
        return {**ours, "PyTorch on the CPU": partial(extras.pytorch, compiled=False)}
    return {
        **ours,
        "Pliant with TensorRT": partial(pliant_offloaded, target=target),
        "PyTorch": partial(extras.pytorch, compiled=False, device="cuda"),
        "torch.compile": partial(extras.pytorch, device="cuda"),
        "ONNX Runtime CUDA": onnxruntime_cuda,
        "TensorRT": tensorrt,
    }
