#pragma once

#include "compiler/ir/Builder.h"

namespace pliant {

/// A group norm reshapes [n, c, spatial...] to [n, groups, ...], which no order of the axes can follow. This rebuilds
/// what it computes there on the channel-last tensor: a reduction runs over the pixels, and then within each group.
class GroupedChannels {
public:
  /// `channelLast` holds the values that layouts have made so; the source sees them through a transpose.
  explicit GroupedChannels(const llvm::DenseSet<Value> &channelLast) : channelLast(channelLast) {}

  /// Ops are given in program order. Returns, for a reshape back to [n, c, spatial...], the same values channel-last.
  Value visit(Operation *op);

private:
  Value convert(GraphBuilder &b, Value grouped, ArrayRef<Dim> shape);

  const llvm::DenseSet<Value> &channelLast;
  /// The channel-last form of each value of a grouped shape.
  llvm::DenseMap<Value, Value> forms;
};

} // namespace pliant
