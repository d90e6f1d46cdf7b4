#pragma once

#include "compiler/kernel/Generators.h"

namespace pliant::kernel {

/// The variants of each convolution that suits Winograd's method: the algorithms that are fastest at some size, each
/// guarded by a model of its cost. Every algorithm stores the weights in a form of its own, up to four times as large,
/// so the smallest convolutions are served first and the rest get fewer, to keep the artifact within 2.5 times the
/// model's weights.
llvm::DenseMap<Operation *, SmallVector<Variant>> chooseConvolutionAlgorithms(mlir::ModuleOp module,
                                                                              const Target &target);

} // namespace pliant::kernel
