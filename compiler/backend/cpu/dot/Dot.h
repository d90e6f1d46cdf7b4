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
  U7, ///< As U8, with no byte above 127.
};

/// Where an instruction exists.
struct Availability {
  StringRef feature; ///< As LLVM spells it. Empty for portable code.
  Range lanes = {1, 16};

  bool includes(const Target &target, int64_t width) const {
    return (feature.empty() || target.has(feature)) && width >= lanes.least && width <= lanes.most;
  }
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
int64_t bitsOf(formula::Lanes vector);

/// One half of each word of bfloat16, as f32.
formula::Lanes widenHalf(formula::Lanes words, int64_t member);
/// The even or the odd bytes of each word, as a pair of i16.
formula::Lanes widenBytes(formula::Lanes words, int64_t member);

} // namespace pliant::cpu
