// The sizes that an engine is tuned for.
#pragma once

#include "compiler/ir/TensorRt.h"

namespace pliant {

/// A value for each bounded symbol: the one promised as typical, or else the middle of its range. TensorRT refuses
/// typical sizes that the model cannot run at, so those not promised move until they pass the model's checks.
class TypicalSizes {
public:
  /// For the ops of `block`. If the search finds no sizes that pass, none moves.
  TypicalSizes(mlir::Block &block, const ShapeOptions &options);

  /// Every symbol in `dim` must be bounded.
  int64_t of(Dim dim) const;

private:
  std::optional<int64_t> promised(Dim symbol) const;
  bool passes(Dim condition) const;
  /// Moves `symbol` to the nearest value that passes, if there is one nearby.
  bool mend(Dim condition, Dim symbol);

  const ShapeOptions &options;
  std::unordered_map<Dim, int64_t> moved;
};

/// Whether the range of each symbol in it fits TensorRT's 32-bit sizes.
bool isBounded(Dim dim);

} // namespace pliant
