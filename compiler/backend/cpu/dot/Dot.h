// The instructions that multiply and add, as rows of one table. The heuristic, the tuner and the tests all read it.
#pragma once

#include "compiler/backend/cpu/emit/Formula.h"
#include "compiler/backend/cpu/emit/Kernel.h"

namespace pliant::cpu {

struct Tile;

/// What a lane of an operand holds. Those that are narrower than a word fill one, the earliest in its lowest bits.
enum class Format : uint8_t {
  Own, ///< One number of the sums' type.
  F16, ///< One, in a lane of its own width.
  BF16,
  I16,
  I8,
  U8,
  U4, ///< As U8, with no byte above 15.
};

/// Where an instruction exists.
struct Availability {
  StringRef feature; ///< As LLVM spells it. Empty for portable code.
  Range lanes = {1, 16};

  bool includes(const Target &target, int64_t width) const {
    return (feature.empty() || target.has(feature)) && width >= lanes.least && width <= lanes.most;
  }
};

/// A register tile for an instruction that takes whole matrices from memory. Pitches are in words.
struct Matrices {
  /// There is room for all the rows of a register tile, though only `rowCount` matter.
  Buffer rows;
  Dim rowPitch, rowCount;
  SmallVector<Buffer> panels;
  Dim steps, mostSteps;
  /// In row-major order. Unless `pass` is 0, the product is added to them.
  Buffer sums;
  Dim pass;
};

struct MatrixUnit {
  int64_t side; ///< The steps of a sum must be a multiple of this.
  void (*add)(Kernel &, const Matrices &);
  /// At the end of a kernel that has used it.
  void (*release)(Kernel &);
};

struct Dot {
  StringRef name; ///< For the field `dot` of a compilation_info.
  Availability availability;
  Format left, right;
  /// Adds to each lane of `sums` the products of what the operands hold in that lane. Integers never saturate.
  formula::Lanes (*add)(formula::Lanes left, formula::Lanes right, formula::Lanes sums);
  /// Roughly how long that takes, where a multiply-add takes 2.
  int64_t time = 2;
  /// The vector registers that it needs beside its operands and sums.
  int64_t spareRegisters = 0;
  /// The steps in a trip of the loop that serve it best.
  int64_t unroll = 1;
  /// For an instruction that takes several rows or steps at once: adds `trips` times `unroll` steps of a tile, from
  /// step `first` on, to its sums. It may hold those in any form meanwhile. `add` takes the steps that are left over.
  Values (*addTrips)(Kernel &, const Tile &, Dim first, Dim trips, Dim mostTrips, ValueRange sums) = nullptr;
  /// If not 0, it adds up this many steps in 16 bits. With U8 rows, that needs weights as feed/Patches.h describes.
  int64_t shortSteps = 0;
  /// If set, it has no `add`.
  const MatrixUnit *unit = nullptr;

  bool needsBoundedWeights() const { return shortSteps > 0 && left == Format::U8; }
};

/// The first that suits a product is the best for it.
ArrayRef<const Dot *> allDots();
/// For operands of the sums' own type, on any target.
extern const Dot kMultiplyAdd;

// For the files that define rows.

formula::Lanes callIntrinsic(const std::string &name, Type result, ArrayRef<formula::Lanes> operands);
/// The same bits, in lanes of another type.
formula::Lanes regroup(formula::Lanes lanes, Type element);
inline formula::Lanes bytesOf(formula::Lanes words) { return regroup(words, words.builder->getI8Type()); }
inline formula::Lanes shortsOf(formula::Lanes words) { return regroup(words, words.builder->getI16Type()); }
int64_t bitsOf(formula::Lanes vector);

/// x86's sums of pairs of products: of bytes in 16 bits, on top of any `shorts`; and of i16 in 32 bits.
formula::Lanes addPairs(formula::Lanes u, formula::Lanes s, std::optional<formula::Lanes> shorts = {});
formula::Lanes multiplyShorts(formula::Lanes a, formula::Lanes c);
inline formula::Lanes widenPairs(formula::Lanes shorts) { return multiplyShorts(shorts, shorts.constant(1)); }
/// A Dot's `add`, for bytes whose pairs cannot saturate.
formula::Lanes addSmallBytes(formula::Lanes u, formula::Lanes s, formula::Lanes sums);

/// One half of each word of bfloat16, as f32.
formula::Lanes widenHalf(formula::Lanes words, int64_t member);
/// The even or the odd bytes of each word, as a pair of i16.
formula::Lanes widenBytes(formula::Lanes words, int64_t member);

} // namespace pliant::cpu
