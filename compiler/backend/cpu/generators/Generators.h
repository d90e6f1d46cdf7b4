// What the generators for CPUs share.
#pragma once

#include "compiler/analysis/Stencils.h"
#include "compiler/backend/cpu/emit/Kernel.h"

namespace pliant::cpu {

/// As many lanes of `element` as fill a register, and no more than of f32.
inline int64_t lanesOf(Type element, const Target &target) {
  return target.vectorBytes / std::max<int64_t>(4, element.getIntOrFloatBitWidth() / 8);
}

struct Dot;
/// The instruction with which Winograd's method multiplies for this convolution. Null if the target has none.
const Dot *winogradDot(graph::ConvOp conv, const Target &target, int64_t width);
/// These two need that instruction, at the target's full width.
Dim winogradCycles(graph::ConvOp conv, int64_t side, const Target &target);
CompilationInfo configureWinograd(mlir::func::FuncOp function, int64_t side, const Target &target);

/// The depthwise convolution or pool that reads the function's first convolution, if it has one.
std::optional<Stencil> findStencilAfterConv(mlir::func::FuncOp function);

/// Parts of the generator `sequential`.
Launch generateSort(Kernel &kernel, graph::SortOp op);
Launch generateForest(Kernel &kernel, graph::ForestOp op);
Launch generateEncode(Kernel &kernel, graph::EncodeOp op);

} // namespace pliant::cpu
