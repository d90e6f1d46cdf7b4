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

/// Appends a row as i8 with one scale, and replaces each weight with its error.
///
/// Without VNNI, x86 adds products up in 16 bits, two neighbours of each word of four at a time. The scale leaves room
/// for so many `words` to be added that way: see backend/cpu/feed/Patches.h. Unless that is 0, the row's length is
/// even.
void roundWhole(std::span<float> row, int64_t words, RoundedMatrix &matrix);

/// Appends a row of whole blocks, each with the scale that gives it the least squared error, weighted by `importance`.
/// Codes are unsigned, and half their range stands for 0. Of 4 bits, each eight share four bytes, the first four in the
/// lower halves.
void roundBlocks(std::span<const float> row, std::span<const float> importance, int bits, int64_t block,
                 RoundedMatrix &matrix);

} // namespace pliant::quantize
