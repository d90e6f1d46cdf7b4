// A product whose number of rows is known only at run time needs a register tile for each number that may be left over.
// Those tiles would be most of its code. So they are a function of their own, one for all the kernels with like tiles.
#pragma once

#include "compiler/backend/cpu/dot/Tile.h"

namespace pliant::cpu {

/// A tile with fewer rows than the kernel's register tile. Its sums have the same bits as those of a full one.
struct ShortTile {
  /// Without its rows, and with no copies to make.
  Tile tile;
  Dim rows;
  /// The sum has `taps` runs of `steps` steps, which are at most `mostTaps` and `mostSteps`. In the columns, each run
  /// follows the last.
  Dim taps = 1, mostTaps = 1, steps, mostSteps;
  /// Where each vector of the first row's sums goes, and how far on the next row's.
  SmallVector<Buffer> sums;
  Dim sumPitch;
  /// Unless this is 0, what is there counts too. With `goesOn` the steps are added to it, and otherwise their sum is.
  Dim pass;
  bool goesOn = false;
};

/// As `forRowCount`. But where several numbers of rows may be left over, `anyShort` is called for all of those.
void forFullOrShortTile(Emitter &emit, Dim count, Dim allRows, int64_t tileRows, llvm::function_ref<void(int64_t)> body,
                        llvm::function_ref<void()> anyShort);

/// Calls the function for such tiles, and writes it if this is its first use. `runAt` gives the start of a row's run
/// for a tap. Its elements must be contiguous.
void multiplyShortTile(Kernel &kernel, const ShortTile &work, llvm::function_ref<Buffer(Dim row, Dim tap)> runAt);

} // namespace pliant::cpu
