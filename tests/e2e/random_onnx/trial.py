"""Compiles a random graph once, runs it at each set of sizes, and shrinks it if it fails."""

import ctypes
import mmap
from dataclasses import dataclass, replace

import numpy as np
from onnx.reference import ReferenceEvaluator

import pliant
from onnx_text import reference_session
from random_onnx.graph import RUNS, Graph, agree, model_of
from random_onnx.steps import PROPOSALS

TOLERANCE = 5e-4


def between_guard_pages(array, at_end):
    """A copy that touches an unreadable page with its last byte, or with its first."""
    usable = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = mmap.mmap(-1, usable + 2 * mmap.PAGESIZE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for page in (start, start + mmap.PAGESIZE + usable):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(page), mmap.PAGESIZE, 0) == 0
    copy = np.ndarray(array.shape, array.dtype, memory, mmap.PAGESIZE + (usable - array.nbytes) * at_end)
    copy[...] = array
    return copy


def summary(array):
    return f"{array.shape} {array.ravel()[:8]}"


def specification_says(model, feed):
    try:
        with np.errstate(all="ignore"):
            return [np.asarray(output) for output in ReferenceEvaluator(model).run(None, feed)]
    except Exception:
        return None


@dataclass
class Trial:
    graph: Graph
    steps: list
    outputs: list
    runs: tuple = tuple(range(RUNS))
    target: str = "cpu"
    host_target: str = "executor"
    accelerator: str | None = None
    offload: str | None = None
    pinned: tuple = ()  # The results whose nodes stay on the CPU.
    has_one_name: bool = False  # Every dynamic axis is then called "None", as some exporters leave them.

    @classmethod
    def of(cls, seed, accelerator=None, offload=None):
        graph = Graph(seed)
        length = graph.random.randint(3, 12)
        while len(graph.steps) < length:
            graph.attempt(graph.one_of(*PROPOSALS))
        read = {value.name for step in graph.steps for value in step.reads}
        outputs = [
            value.name for step in graph.steps for value in step.results if value.name not in read or graph.chance(0.1)
        ]
        target = graph.one_of("cpu", "cpu", "cpu:x86-64-v3")
        host_target = graph.one_of("executor", "executor", "llvm", "emitc")
        share = graph.one_of(0, 0, 0.3) if accelerator or offload else 0
        pinned = tuple(value.name for step in graph.steps for value in step.results if graph.chance(share))
        return cls(
            graph, graph.steps, outputs, cls.runs, target, host_target, accelerator, offload, pinned, seed % 4 == 3
        )

    def compile(self, model):
        for node in model.graph.node:
            node.name = node.output[0]
        return pliant.compile(
            model,
            target=[self.target, self.accelerator] if self.accelerator else self.target,
            host_target=self.host_target,
            offload=self.offload,
            place={node.name: "cpu" for node in model.graph.node if node.name in self.pinned},
        )

    def model(self):
        def dimensions(value):
            sizes = self.graph.dimensions_of(value)
            return [size if isinstance(size, int) or not self.has_one_name else "None" for size in sizes]

        return model_of(self.steps, self.outputs, self.graph.opset, dimensions)

    def judge(self):
        """A verdict and details. It is "disputed" if ONNX Runtime fails, or if ONNX's own code sides with Pliant."""
        model, inputs = self.model()
        feeds = [{value.name: value.arrays[run] for value in inputs} for run in self.runs]
        try:
            session = reference_session(model)
            answers = [session.run(None, feed) for feed in feeds]
        except Exception as error:
            return "disputed", str(error)
        verdict = "right", ""
        try:
            compiled = self.compile(model)
            for run, feed, expected in zip(self.runs, feeds, answers, strict=True):
                got = list(
                    compiled.run({name: between_guard_pages(array, run != 0) for name, array in feed.items()}).values()
                )
                for number, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
                    if not agree(ours, theirs, TOLERANCE):
                        shapes = {name: array.shape for name, array in feed.items()}
                        details = f"{self.outputs[number]} at {shapes} is {summary(ours)}, not {summary(theirs)}"
                        third = specification_says(model, feed)
                        if third is None or not agree(ours, third[number], TOLERANCE):
                            return "wrong", details
                        verdict = "disputed", details
        except pliant.Error as error:
            if "a computed 0 would copy a size" in str(error):
                return "past a documented limit", str(error)
            return "crashed" if isinstance(error, pliant.InternalError) else "refused", str(error)
        return verdict

    def pruned(self):
        needed, steps = set(self.outputs), []
        for step in reversed(self.steps):
            if any(value.name in needed for value in step.results):
                needed.update(value.name for value in step.reads)
                steps.insert(0, step)
        return replace(self, steps=steps)

    def smaller(self):
        """With one run, or one output, or a step's results made inputs."""
        if len(self.runs) > 1:
            yield from (replace(self, runs=(run,)) for run in self.runs)
        for name in (value.name for step in self.steps for value in step.results):
            if (
                len((candidate := replace(self, outputs=[name]).pruned()).steps) < len(self.steps)
                or len(self.outputs) > 1
            ):
                yield candidate
        for step in self.steps:
            outputs = [name for name in self.outputs if all(value.name != name for value in step.results)]
            if outputs:
                yield replace(
                    self, steps=[other for other in self.steps if other is not step], outputs=outputs
                ).pruned()

    def shrunk(self, fails):
        return next((candidate.shrunk(fails) for candidate in self.smaller() if fails(candidate)), self)
