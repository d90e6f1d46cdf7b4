#pragma once

#include "compiler/backend/cpu/generators/Generators.h"

namespace pliant::cpu {

/// Each is named by the side of its patch, which is 1 for the direct method.
using Algorithms = SmallVector<int64_t>;

/// For each convolution that suits Winograd's method, the algorithms that are fastest at some size. Every algorithm
/// stores the weights in a form of its own, up to eight times as large, so the smallest convolutions are served first
/// and the rest get fewer, to keep the artifact within 2.5 times the model's weights.
llvm::DenseMap<Operation *, Algorithms> chooseConvolutionAlgorithms(mlir::ModuleOp module,
                                                                    std::span<const Target> targets);

/// A variant for each algorithm, guarded by a model of its cost.
Variants configureAlgorithms(mlir::func::FuncOp function, const Algorithms &sides, const Target &target);

/// The heuristic's configuration for each algorithm of a convolution that suits Winograd's method.
SmallVector<CompilationInfo> everyAlgorithm(mlir::func::FuncOp function, const Target &target);
void offerAlgorithms(Moves &moves, mlir::func::FuncOp function, const Target &target);

} // namespace pliant::cpu
