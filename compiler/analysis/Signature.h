// What identifies a kernel, and how large it is, in terms that carry over from one model to another.
#pragma once

#include "compiler/analysis/Outlined.h"

namespace pliant {

/// The same for functions that differ only in what has no bearing on their best configuration: the names and ranges of
/// their symbols, their source nodes, and their pivots. It has a summary for people and a digest of the rest, as in
/// "matmul f32 ?x1536x384 5f1c0a9e27b4". Stored tuning files hold these, so that of an existing kernel must not change.
std::string signatureOf(mlir::func::FuncOp function);

/// How many terms each element of a product or a window combines. 0 for any other op, and for null.
Dim termsOf(Operation *op);

inline constexpr std::array<llvm::StringLiteral, 3> kExtentNames{"rows", "columns", "depth"};

/// Of its anchor's result, or else its own: the product of all axes but the last, the last, and the length of the sum
/// for each element.
std::array<Dim, 3> extentsOf(mlir::func::FuncOp function);

} // namespace pliant
