// Which floats an accelerator may store in 16 bits. docs/precision.md gives these rules to users.
#pragma once

#include "compiler/config/Providers.h"
#include "compiler/plan/Magnitudes.h"

namespace pliant {

/// Each question about a type gives f16, bf16, or null for f32.
class RoundingRules {
public:
  /// `function` lies in the model's module, and holds no calls. `constants` are computed when compiling.
  RoundingRules(mlir::func::FuncOp function, const llvm::DenseSet<Value> &constants, Precision precision);

  /// For both operands of a matmul or a convolution, or for an attention's values.
  Type forOperands(Operation *product);
  /// For the constant from which a gather takes rows.
  Type forTable(graph::GatherOp gather);
  /// For a value that one kernel leaves to others, whatever those do with it.
  Type forStorage(Value value);
  /// Whether a state may keep in 16 bits the input `cache`, to which each run appends `added`.
  bool mayRoundCache(Value cache, Value added);
  /// Whether the terms of a sum may be rounded to 16 bits before they are added, as a library's are.
  bool mayRoundTermsOf(Value sum) { return magnitudes.of(sum) != Magnitude::Extreme && !isDeclaredWide(sum); }

private:
  /// What the readers of a value ask of it, as far on as the next product or norm.
  enum class Need : uint8_t {
    None,
    Wide,  ///< It is stored in f32: a score, a term of a residual stream, or what a node of f32 reads.
    Exact, ///< And nothing is rounded just to compute it: an angle, or what decides an index or a comparison.
  };

  Need needOf(mlir::OpOperand &use);
  void require(Value value, Need need);
  /// Whether the source computes it in f32, and no flag allows less.
  bool isDeclaredWide(Value value) const;

  Magnitudes magnitudes;
  Precision precision;
  llvm::DenseMap<Value, Need> needs;
};

} // namespace pliant
