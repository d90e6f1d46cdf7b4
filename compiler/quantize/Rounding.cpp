#include "compiler/quantize/Rounding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace pliant::quantize {
namespace {

constexpr size_t kTrials = 16;
using Trials = std::array<float, kTrials>;

/// The codes that a block's greatest weight is tried at. A scale may be negative, so that weight can always have the
/// longer side. Beyond the range it is clipped, and the others get finer steps.
constexpr Trials kTrialsOfFourBits = {-8.0F, -9.0F, -8.7F, -8.45F, -8.2F, -7.8F, -7.6F, -7.4F,
                                      -7.2F, -7.0F, -6.7F, -6.4F,  6.6F,  6.9F,  7.2F,  7.5F};
constexpr Trials kTrialsOfEightBits = {-128.0F, -128.4F, -127.6F, -127.2F, -126.8F, -126.3F, -125.8F, -125.3F,
                                       -124.8F, -124.2F, -123.6F, -123.0F, -122.3F, -121.6F, -120.8F, -120.0F};

/// For a magnitude below 2^22. Unlike std::nearbyint, it is vectorised for any x86.
float nearest(float x) {
  constexpr float kRounder = 0x1.8p23F;
  return x + kRounder - kRounder;
}

float nearestCode(float x, float zero) { return nearest(std::min(std::max(x, -zero), zero - 1)); }

bool canDivideBy(float x) { return std::fabs(x) >= std::numeric_limits<float>::min(); }

/// Writes the block's signed codes, and gives its scale.
float searchBlock(const float *weights, const float *importance, int bits, std::span<float> codes) {
  const int64_t block = std::ssize(codes);
  const auto zero = static_cast<float>(1 << (bits - 1));
  const Trials &tops = bits == 4 ? kTrialsOfFourBits : kTrialsOfEightBits;
  const float greatest =
      *std::max_element(weights, weights + block, [](float a, float b) { return std::fabs(a) < std::fabs(b); });
  if (!canDivideBy(greatest)) {
    std::ranges::fill(codes, 0);
    return 0;
  }
  // With x = q + e in a trial's units, the best scale for its codes is 1 + <e,q>/<q,q>, and leaves <e,e> -
  // <e,q>²/<q,q>.
  Trials ee = {}, eq = {}, qq = {};
  for (int64_t i = 0; i < block; ++i) {
    codes[i] = weights[i] / greatest;
    for (size_t trial = 0; trial < kTrials; ++trial) {
      const float x = codes[i] * tops[trial], q = nearestCode(x, zero), weighted = importance[i] * (x - q);
      ee[trial] += weighted * (x - q);
      eq[trial] += weighted * q;
      qq[trial] += importance[i] * q * q;
    }
  }
  Trials errors = {};
  for (size_t trial = 0; trial < kTrials; ++trial)
    errors[trial] = (ee[trial] - eq[trial] * eq[trial] / qq[trial]) / (tops[trial] * tops[trial]);
  const size_t best = std::ranges::min_element(errors) - errors.begin();
  for (float &code : codes)
    code = nearestCode(code * tops[best], zero);
  return greatest / tops[best] * (1 + eq[best] / qq[best]);
}

} // namespace

void roundWhole(std::span<float> row, int64_t words, RoundedMatrix &matrix) {
  // Each weight of a sum may be rounded up by a half.
  constexpr float kMostCode = 127, kMostSum = 128;
  float most = 0;
  for (float weight : row)
    most = std::max(most, std::fabs(weight));
  for (size_t first = 0; words > 0 && first < row.size(); first += 2 + (first & 2) * (2 * words - 2)) {
    float above = 0, below = 0;
    for (size_t word = first; word < std::min(first + 4 * words, row.size()); word += 4)
      for (float weight : row.subspan(word, 2))
        (weight > 0 ? above : below) += std::fabs(weight);
    most = std::max(most, std::max(above, below) * kMostCode / (kMostSum - static_cast<float>(words)));
  }
  const float scale = most / kMostCode, factor = canDivideBy(scale) ? 1 / scale : 0;
  matrix.scales.push_back(scale);
  for (float &weight : row) {
    const float code = nearest(weight * factor);
    matrix.codes.push_back(static_cast<uint8_t>(static_cast<int8_t>(code)));
    matrix.signal += static_cast<double>(weight) * weight;
    weight -= code * scale;
    matrix.noise += static_cast<double>(weight) * weight;
  }
}

void roundBlocks(std::span<const float> row, std::span<const float> importance, int bits, int64_t block,
                 RoundedMatrix &matrix) {
  const int zero = 1 << (bits - 1);
  std::vector<float> codes(block);
  for (size_t start = 0; start < row.size(); start += block) {
    const float scale = searchBlock(&row[start], &importance[start], bits, codes);
    matrix.scales.push_back(scale);
    const size_t first = matrix.codes.size();
    matrix.codes.resize(first + block * bits / 8);
    double signal = 0, noise = 0;
    for (int64_t i = 0; i < block; ++i) {
      const int code = static_cast<int>(codes[i]) + zero;
      matrix.codes[first + (bits == 8 ? i : i / 8 * 4 + i % 4)] |= code << (bits == 8 ? 0 : i & 4);
      const double weight = row[start + i], error = weight - codes[i] * scale;
      signal += weight * weight;
      noise += error * error;
    }
    matrix.signal += signal;
    matrix.noise += noise;
  }
}

} // namespace pliant::quantize
