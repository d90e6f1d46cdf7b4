// The kernel generators. Each comes with the heuristic that fills in its compilation_info, and the moves that
// the tuner may make from there.
#pragma once

#include "compiler/config/Target.h"
#include "compiler/ir/Moves.h"
#include "compiler/ir/Stencils.h"
#include "compiler/kernel/Kernel.h"

namespace pliant::kernel {

/// As many lanes of `element` as fill a register, and no more than of f32.
inline int64_t lanesOf(Type element, const Target &target) {
  return target.vectorBytes / std::max<int64_t>(4, element.getIntOrFloatBitWidth() / 8);
}

/// Any function without an anchor.
SmallVector<Variant> configureLoops(mlir::func::FuncOp function, const Target &target);
void offerLoops(Moves &moves, mlir::func::FuncOp function, const Target &target);
Launch generateLoops(Kernel &kernel);

/// Any matmul or convolution.
SmallVector<Variant> configureContraction(mlir::func::FuncOp function, const Target &target);
void offerContraction(Moves &moves, mlir::func::FuncOp function, const Target &target);
Launch generateContraction(Kernel &kernel);

/// chooseConvolutionAlgorithms weighs it against the direct method.
bool suitsWinograd(mlir::func::FuncOp function);
Dim winogradCycles(graph::ConvOp conv, int64_t side, int64_t width);
CompilationInfo configureWinograd(mlir::func::FuncOp function, int64_t side, const Target &target);
void offerWinograd(Moves &moves, mlir::func::FuncOp function, const Target &target);
Launch generateWinograd(Kernel &kernel);

SmallVector<Variant> configureAttention(mlir::func::FuncOp function, const Target &target);
void offerAttention(Moves &moves, mlir::func::FuncOp function, const Target &target);
Launch generateAttention(Kernel &kernel);

/// The depthwise convolution or pool that reads the function's first convolution, if it has one.
std::optional<Stencil> findStencilAfterConv(mlir::func::FuncOp function);
SmallVector<Variant> configureDepthFirst(mlir::func::FuncOp function, const Target &target);
void offerDepthFirst(Moves &moves, mlir::func::FuncOp function, const Target &target);
Launch generateDepthFirst(Kernel &kernel);

SmallVector<Variant> configureDepthwise(mlir::func::FuncOp function, const Target &target);
void offerDepthwise(Moves &moves, mlir::func::FuncOp function, const Target &target);
Launch generateDepthwise(Kernel &kernel);

/// A scan, a compaction, a scatter, a sort or a forest.
Launch generateSequential(Kernel &kernel);
Launch generateSort(Kernel &kernel, graph::SortOp op);
Launch generateForest(Kernel &kernel, graph::ForestOp op);

} // namespace pliant::kernel
