// The two ways in which a contraction spends scratch on weights of 16 bits: it widens them, or it rounds its rows.
#pragma once

#include "compiler/kernel/Product.h"

namespace pliant::kernel {

/// f32 copies of panels. The first whole tile to use a pass's panels writes them while it multiplies, which hides the
/// stores. If all the weights fit in L2 and come round again, each pass keeps a place of its own.
class WidenedPanels {
public:
  /// `passes` counts those of every block of columns, and each has up to `steps` steps.
  WidenedPanels(Kernel &kernel, const Product &p, Dim passes, Dim steps, Dim rowBlocks);

  /// Moves on to pass `number`.
  void enter(Dim number);
  Value wasHeld() const { return heldAtEntry; }
  /// Calls `multiply` on a tile that reads the copies, or else on one that makes them.
  Values use(const Tile &packed, llvm::function_ref<Values(const Tile &)> multiply);

private:
  Value isHeld();

  Emitter &emit;
  int64_t pitch;
  Dim places, placeSize, rowBlocks;
  Buffer copies, tags;

  Dim pass, place;
  Value heldAtEntry;
};

/// A block's rows as bfloat16, with all their taps in a line. A thread keeps them for its next tasks on those rows.
class RoundedRows {
public:
  RoundedRows(Kernel &kernel, const Product &p, Dim mostRows);

  /// Unless the rows that `key` stands for are here, makes `count` of them from the runs that `source` gives.
  void prepare(Dim key, Dim count, llvm::function_ref<Tile::Run(Dim row, ArrayRef<Dim> tap)> source);
  Tile::Run runAt(Dim row, Dim step) { return {kernel.emit.at(halves, row * pitch + 2 * step)}; }

private:
  Kernel &kernel;
  const Product &p;
  Dim mostRows, pitch;
  Buffer halves;
};

} // namespace pliant::kernel
