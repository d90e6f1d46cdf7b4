// The innermost loop of every product: a few rows times a few vectors of columns, summed in registers.
#pragma once

#include "compiler/backend/cpu/dot/Dot.h"

namespace pliant::cpu {

/// A right operand is packed as [panels, steps, kPanel], a cache line of f32 for each step of the sum. Any vector width
/// and any register tile can read that, so one copy of the weights serves them all.
inline constexpr int64_t kPanel = 16;

/// Where vector number `vector` of the columns starts, in panels of `steps` steps.
inline Dim panelOffset(Dim vector, int64_t width, Dim steps) {
  return floorDiv(vector, kPanel / width) * steps * kPanel + mod(vector, kPanel / width) * width;
}

/// Makes lanes of one format from those of another.
struct Conversion {
  Format from, to;
  Availability availability;
  /// Of columns: gives vector number `member` of a step. Of rows: gives all of a step's words, side by side.
  formula::Lanes (*apply)(formula::Lanes, int64_t member);
  /// The words that a step becomes.
  int64_t members = 1;
  /// As a Dot's, on a target with registers to spare.
  int64_t unroll = 1;
};

struct Tile {
  /// A row of the left operand in the format of `dot`, from its first step on.
  struct Run {
    Buffer start;
    Dim stride = 1;
  };
  const Dot *dot = &kMultiplyAdd;
  /// What takes the columns to the format of `dot`. Null if they have it.
  const Conversion *conversion = nullptr;
  SmallVector<Run> rows;
  /// Each vector of columns at its first step, and how far apart its vectors lie.
  SmallVector<Buffer> columns;
  int64_t pitch = kPanel;
  /// Whether the columns have been converted already, so that each member has a vector of its own.
  bool isStaged = false;
  /// If set, gets the converted columns, side by side and `copyPitch` apart.
  Buffer copies;
  int64_t copyPitch = 0;
  /// At each step, the line `aheadBytes` further along each of these is asked for.
  SmallVector<Buffer> ahead;
  Dim aheadBytes;

  int64_t members() const { return conversion ? conversion->members : 1; }
  /// Has a tile ask for its share of `steps` steps of the panels that start at `next`. It has `count` of `allRows`
  /// rows, from `first` on. Shares go by rows, so that a short tile does not ask faster than memory answers.
  void fetchShare(Emitter &emit, ArrayRef<Buffer> next, Dim steps, Dim first, Dim count, Dim allRows);
  /// Asks for what lies ahead at this step.
  void fetch(Kernel &kernel, Dim step) const;
  /// Does that, and loads the step of each vector of columns.
  Values readColumns(Kernel &kernel, Dim step) const;
  /// Moves the columns and what lies ahead `steps` steps on.
  void advance(Emitter &emit, Dim steps);
  /// Adds `steps` steps, which are at most `bound`, to the sums, which are in row-major order.
  Values multiply(Kernel &kernel, Dim steps, Dim bound, ValueRange sums) const;

private:
  /// The elements from one step of a column to the next.
  int64_t stride() const { return isStaged ? members() * pitch : pitch; }
  Values addStep(Kernel &kernel, Dim step, ArrayRef<Buffer> again, Values totals) const;
};

/// Calls `body` for each row count that a tile of `allRows` can have, in a branch that is taken if it has `count`.
void forRowCount(Emitter &emit, Dim count, Dim allRows, int64_t tileRows, llvm::function_ref<void(int64_t)> body);

/// `a*x + total` on vectors, with one rounding.
inline Value multiplyAdd(Emitter &emit, Value a, Value x, Value total) {
  return kMultiplyAdd.add({&emit.b, a}, {&emit.b, x}, {&emit.b, total}).value;
}

struct TileShape {
  int64_t rows, vectors;
};

/// The register tile that wastes least on this many columns.
TileShape chooseTile(Dim columns, int64_t width, const Target &target);
/// The most rows that fit the registers beside `vectors` vectors.
int64_t rowsFor(int64_t vectors, const Target &target);

} // namespace pliant::cpu
