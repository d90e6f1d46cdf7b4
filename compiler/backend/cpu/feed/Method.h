// The ways to compute a product: an instruction, and how each operand gets to it. What is legal is decided here alone.
#pragma once

#include "compiler/backend/cpu/feed/StoredProduct.h"

namespace pliant::cpu {

struct Method {
  const Dot *dot;
  Packing packing;
  Staging staging = Staging::Neither;
  /// What takes each operand to the instruction's format. Null for one that has it.
  const Conversion *ofRows = nullptr, *ofColumns = nullptr;

  /// Without its operands.
  Tile tile() const { return {dot, ofColumns}; }
  /// For one step of one vector, in a Dot's units.
  int64_t time() const { return dot->time * tile().members(); }
};

/// All that are legal at this vector width, the best first.
SmallVector<Method> methodsFor(const StoredProduct &p, const Target &target, int64_t width);
/// The best that a configuration allows. Throws a CompileError that says what would be legal, if there is none.
Method methodFor(const StoredProduct &p, const Target &target, const CompilationInfo &info);

/// Null if the target has none.
const Conversion *conversionOfRows(Format from, Format to, const Target &target, int64_t width);

/// Whether the weights stay coded, and each block of the rows is rounded to bytes to meet them.
bool multipliesCodes(const StoredProduct &p);

} // namespace pliant::cpu
