// Exact sums of bytes in 16 bits, for x86 without VNNI.
//
// Each half of a lane adds up two products for each step. The other factors are at most 255, so the half cannot
// overflow if its positive weights come to at most 128, and its negative ones to at least -128. Weights that break this
// bound are set to 0 in the panels, and listed apart as *patches*. A block's sums start from the products of those.
#pragma once

#include "compiler/backend/cpu/feed/Feed.h"
#include "compiler/ir/Builder.h"

namespace pliant::cpu {

/// Looks at the constant weights of each byte product, and notes on their parameter how many steps are best summed in
/// 16 bits. Targets share the weights, so there are no patches if one of them has an instruction that needs none.
void chooseShortSums(mlir::ModuleOp module, std::span<const Target> targets);

/// The columns that share a list of patches.
inline constexpr int64_t kListColumns = 8;
/// More than the columns of all the lists that a block meets.
inline constexpr int64_t kColumnCycle = 512;

struct SplitWeights {
  Value bounded; ///< In the shape of the weights.
  /// i32. First, for each list of the packed columns and one more, the number of its first patch. Then two words for
  /// each patch: a step's word with that one weight in it, and `step * kColumnCycle + column % kColumnCycle`.
  Value patches;
};
SplitWeights splitWeights(GraphBuilder &b, const StoredProduct &p, Value weights);

inline Dim countLists(const StoredProduct &p) { return product(p.batch) * p.packedPanels() * (kPanel / kListColumns); }

/// Multiplies a block by its patches. Here a vector's lanes are rows, so each patch takes one instruction for a vector
/// of rows, which is what a step of a column takes in a tile.
class Patches {
public:
  explicit Patches(const Tiling &at);

  /// Once for each block of rows.
  void transposeRows(RowFeed &left);
  /// Writes the block's sums in row-major order, up to a whole number of vectors of rows.
  void multiply(const Buffer &sums);

private:
  /// Gives `body` each patch of the block's lists: its step, its column among theirs, and its word in every lane.
  void forEachPatch(llvm::function_ref<void(Dim, Dim, formula::Lanes)> body);
  Dim firstColumn() const { return p.firstPanel(at.block.batch) * kPanel + at.block.columnBlock * at.tileColumns; }
  void multiplyOneRow(Dim row, const Buffer &sums);
  void multiplyGroup(Dim group, const Buffer &sums);

  const Tiling &at;
  Emitter &emit = at.emit;
  const StoredProduct &p = at.p;
  const Dot *dot;
  /// The rows that each patch meets at once, and the steps that such a group has room for. A tile of one row takes its
  /// patches one lane at a time, with nothing transposed.
  const int64_t groupRows;
  const Dim groupSteps = p.steps() + emit.width;
  /// A block that starts inside a list also gets that list's other columns.
  const int64_t lists = at.tileColumns / kListColumns + (at.tileColumns % kListColumns == 0 ? 0 : 2);
  Buffer words, columnSums; ///< [groups, steps, groupRows] and [columns, groupRows].
};

} // namespace pliant::cpu
