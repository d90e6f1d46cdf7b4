// The scores of an attention kernel: a product of queries and keys, and whatever maps scale and mask it.
#pragma once

#include "compiler/backend/cpu/feed/StoredProduct.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace pliant::cpu {

struct Scores {
  explicit Scores(graph::AttentionOp attention);

  /// The product's batch index at an index of the attention's batch.
  Index productBatch(ArrayRef<Dim> batchIndex) const;

  Value tensor;
  /// Absent if fusion had to leave it to another kernel.
  std::optional<StoredProduct> product;
  /// This many neighbours along the last batch axis have the same keys and values.
  int64_t sharingHeads = 1;

private:
  Index root, productIndex;
};

} // namespace pliant::cpu
