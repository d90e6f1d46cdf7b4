#pragma once

#include "compiler/backend/gpu/emit/Kernel.h"

namespace pliant::gpu {

/// A workgroup's tile of a matrix product. The factors pass through local memory, a few steps of the sum at a time, and
/// each thread keeps some of the sums in registers. Rows and columns count from the tile's corner.
class Tiles {
public:
  Tiles(Kernel &kernel, Type element);

  struct Factor {
    /// Of a row or a column, at a step inside the sum. It must give 0 for one that does not exist.
    llvm::function_ref<Text(Dim position, Dim step)> read;
    /// Whether neighbours in memory are steps of one sum, and not rows or columns.
    bool liesAlongSteps;
  };

  /// An array of this thread's sums, all 0.
  Text startSums();
  /// Returns such an array.
  Text multiply(Dim steps, const Factor &left, const Factor &right);
  /// Adds one such array to another.
  void add(const Text &sums, const Text &parts);
  /// `sum` may be assigned to.
  void forEachSum(const Text &sums, llvm::function_ref<void(Dim row, Dim column, const Text &sum)> body);

  const int64_t rows, depth, columns;

private:
  void load(const Text &tile, int64_t width, Dim firstStep, Dim steps, const Factor &factor);
  void addPass(const Text &sums, Dim pass, Dim steps, const Factor &left, const Factor &right);
  Dim rowOf(Dim own) const;
  Dim columnOf(Dim own) const;

  Kernel &kernel;
  Type element;
  const int64_t ownRows, ownColumns;
  Text leftTile, rightTile;
};

/// 16 by 16 threads, each with fewer rows if there are few. The last variant has no guard.
Variants tilesFor(GeneratorId generator, Dim rows, Dim columns);

} // namespace pliant::gpu
