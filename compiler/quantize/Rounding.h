// From a matrix of floats to integers and their scales. Each row of the matrix is what one output is summed over.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace pliant::quantize {

struct RoundedMatrix {
  std::vector<uint8_t> codes;
  std::vector<float> scales;
  /// The sums of the squares of the weights, and of their errors.
  double signal = 0, noise = 0;
};

/// Appends a row as i8 with one scale, and replaces each weight with its error. If `inPairs`, the codes at 2j and 2j +
/// 1 add up to at most 128 in magnitude, so that x86's `vpmaddubsw` cannot saturate on them.
void roundWhole(std::span<float> row, bool inPairs, RoundedMatrix &matrix);

inline constexpr int64_t kBlock = 32;

/// Appends a row of whole blocks, each with the scale that gives it the least squared error, weighted by `importance`.
/// Codes are unsigned, and half their range stands for 0. Of 4 bits, each eight share four bytes, the first four in the
/// lower halves.
void roundBlocks(std::span<const float> row, std::span<const float> importance, int bits, RoundedMatrix &matrix);

} // namespace pliant::quantize
