// Weights that are stored in 16 bits, and products that may round their operands to bfloat16.
#pragma once

#include "compiler/config/Target.h"
#include "compiler/ir/Builder.h"

namespace pliant {

/// On an f32 matmul or convolution: the type, bf16 or f16, in which its constant right operand may be stored.
inline constexpr llvm::StringLiteral kStoredAsAttr = "pliant.stored_as";
/// On one whose operands may both be rounded to bfloat16 first. The interpreter rounds neither.
inline constexpr llvm::StringLiteral kMayRoundAttr = "pliant.may_round";

/// Null if the weights stay f32.
Type storedTypeOf(Operation *product);
inline bool mayRound(Operation *product) { return product->hasAttr(kMayRoundAttr); }
/// Whether that pays on this CPU.
inline bool roundsRows(Operation *product, const Target &target) { return mayRound(product) && target.hasHalfDot(); }

/// The bits, as ui16, of each f32 rounded to the nearest even `half`, which is bf16 or f16.
Value narrowTo(GraphBuilder &b, Type half, Value floats);
/// The f32 that such bits stand for.
Value widenFrom(GraphBuilder &b, Type half, Value bits);

/// The 16-bit type that `floats` were widened from, through any views and concats. Null if there is none.
Type findHalfBehind(Value floats);

} // namespace pliant
