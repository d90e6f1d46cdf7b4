// Copies of a contraction's operands in scratch, in the form that its instruction multiplies.
#pragma once

#include "compiler/kernel/Product.h"

namespace pliant::kernel {

/// Panels of 16 bits as f32, or of bytes as pairs of i16. The first whole tile to use a pass's panels writes them while
/// it multiplies, which hides the stores. If all the weights fit in L2 and come round again, each pass keeps a place of
/// its own.
class WidenedPanels {
public:
  /// `passes` counts those of every block of columns, and each has up to `steps` steps.
  WidenedPanels(Kernel &kernel, const Product &p, Dim passes, Dim steps, Dim rowBlocks);

  /// Moves on to pass `number`.
  void enter(Dim number);
  Value wasHeld() const { return heldAtEntry; }
  /// Calls `multiply` on a tile that reads the copies, or else on one that makes them.
  Values use(const Tile &packed, llvm::function_ref<Values(const Tile &)> multiply);
  /// As `Kernel::prepareOnce`, whose one key the panels have taken.
  void prepareOnce(Dim key, llvm::function_ref<void()> fill);

private:
  Value holds(Dim tag, Dim key);

  Emitter &emit;
  int64_t pitch;
  Dim places, placeSize, rowBlocks;
  Buffer copies, tags;

  Dim pass, place;
  Value heldAtEntry;
};

/// A block's rows, with all their taps in a line: f32 as bfloat16, or bytes as pairs of i16.
class ConvertedRows {
public:
  ConvertedRows(Kernel &kernel, const Product &p, Dim mostRows);

  /// Makes `count` rows from the runs that `source` gives.
  void fill(Dim count, llvm::function_ref<Tile::Run(Dim row, ArrayRef<Dim> tap)> source);
  Tile::Run runAt(Dim row, Dim step) { return {kernel.emit.at(rows, row * pitch + 2 * step)}; }

private:
  Kernel &kernel;
  const Product &p;
  Dim mostRows, pitch;
  Buffer rows;
};

} // namespace pliant::kernel
