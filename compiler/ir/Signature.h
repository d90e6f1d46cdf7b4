// What identifies a kernel, and how large it is, in terms that carry over from one model to another.
#pragma once

#include "compiler/ir/Kernels.h"

namespace pliant {

/// On an outlined function, from configuration on: its signature before its weights were packed.
inline constexpr llvm::StringLiteral kSignatureAttr = "pliant.signature";
/// On one with variants from a tuning file.
inline constexpr llvm::StringLiteral kTunedAttr = "pliant.tuned";
/// On the module: lines that tell the user what became of the entries of a tuning file.
inline constexpr llvm::StringLiteral kTuningNotesAttr = "pliant.tuning_notes";

/// Runs `generate`. If that refuses a variant of a tuned function, the CompileError gains the name of the entry.
void blamingTuning(mlir::func::FuncOp function, llvm::function_ref<void()> generate);

/// The same for functions that differ only in what has no bearing on their best configuration: the names and ranges of
/// their symbols, their source nodes, and their pivots. It has a summary for people and a digest of the rest, as in
/// "matmul f32 ?x1536x384 5f1c0a9e27b4". Stored tuning files hold these, so that of an existing kernel must not change.
std::string signatureOf(mlir::func::FuncOp function);

inline constexpr std::array<llvm::StringLiteral, 3> kExtentNames{"rows", "columns", "depth"};

/// Of its anchor's result, or else its own: the product of all axes but the last, the last, and the length of the sum
/// for each element.
std::array<Dim, 3> extentsOf(mlir::func::FuncOp function);

} // namespace pliant
