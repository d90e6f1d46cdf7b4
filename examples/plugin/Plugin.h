#pragma once

#include "compiler/task/Registry.h"

namespace example {

/// Adds --clip-outputs to every task that optimises.
pliant::Extension clipOutputs();

/// onnx-to-dot, which draws a model's kernels for Graphviz.
pliant::Task drawKernels(const pliant::Registry &registry);

} // namespace example
