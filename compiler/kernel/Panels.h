// Lays out a contraction's right operand in panels: at compile time if it is constant, and otherwise in each task.
#pragma once

#include "compiler/kernel/Kernel.h"
#include "compiler/kernel/Product.h"

namespace pliant::kernel {

/// Whether the right operand is a constant parameter, as it stands.
bool canPackAhead(mlir::func::FuncOp function);

/// Makes `calls` pass the right operand packed. The function unpacks it with views, so that it means what it did.
void packAhead(mlir::func::FuncOp function, ArrayRef<mlir::func::CallOp> calls);

/// The parameter that packAhead left, or null.
Value findPackedParameter(const Product &product);

/// Where vector number `vector` of the columns starts, in panels of `steps` steps.
inline Dim panelOffset(Dim vector, int64_t width, Dim steps) {
  return floorDiv(vector, kPanel / width) * steps * kPanel + mod(vector, kPanel / width) * width;
}

struct Block {
  Dim firstStep, steps, firstVector, vectors;
};

/// Computes a block of the right operand into panels of `capacity` steps, which must be a multiple of the width.
void packBlock(Kernel &kernel, const Product &product, ArrayRef<Dim> batchIndex, const Block &block,
               const Buffer &panels, Dim capacity);

} // namespace pliant::kernel
