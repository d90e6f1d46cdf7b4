#include "compiler/quantize/Usage.h"

#include <bit>
#include <numeric>

namespace pliant::quantize {
namespace {

constexpr int kHalfBits = 16;
constexpr double kMostCode = 255;

struct Bin {
  double value, count;
};

double errorOn(const Grid &grid, std::span<const Bin> bins) {
  const double step = grid.scale, least = -grid.zero * step, most = least + kMostCode * step;
  double error = 0;
  for (auto [value, count] : bins) {
    const double clipped = value - std::clamp(value, least, most);
    error += count * (clipped * clipped + std::min(step * step / 12, value * value));
  }
  return error;
}

} // namespace

void Histogram::add(std::span<const float> values) {
  counts.resize(size_t{1} << kHalfBits);
  for (float value : values)
    ++counts[std::bit_cast<uint32_t>(value) >> kHalfBits];
}

std::optional<Grid> Histogram::bestGrid() const {
  std::vector<Bin> bins;
  double least = 0, most = 0;
  for (uint32_t half = 0; half < counts.size(); ++half)
    if (const auto middle = std::bit_cast<float>(half << kHalfBits | 0x8000);
        counts[half] > 0 && std::isnormal(middle)) {
      bins.push_back({middle, static_cast<double>(counts[half])});
      least = std::min<double>(least, middle);
      most = std::max<double>(most, middle);
    }
  constexpr int kTrials = 24;
  constexpr double kShrink = 0.93;
  std::optional<Grid> best;
  double leastError = INFINITY;
  for (int below = 0; below < (least < 0 ? kTrials : 1); ++below)
    for (int above = 0; above < (most > 0 ? kTrials : 1); ++above) {
      const double low = least * std::pow(kShrink, below), high = most * std::pow(kShrink, above);
      Grid grid{static_cast<float>((high - low) / kMostCode)};
      if (!std::isnormal(grid.scale))
        continue;
      grid.zero = static_cast<int>(std::round(-low / grid.scale));
      if (const double error = errorOn(grid, bins); error < leastError)
        std::tie(best, leastError) = std::pair(grid, error);
    }
  return best;
}

void Channels::add(std::span<const float> values, int64_t channels) {
  sums.resize(channels);
  shares.resize(channels);
  for (; !values.empty(); values = values.subspan(channels)) {
    const std::span<const float> row = values.first(channels);
    const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
    if (!std::isfinite(squares))
      continue;
    ++rows;
    const double factor = squares > 0 ? 1 / squares : 0;
    for (int64_t channel = 0; channel < channels; ++channel) {
      sums[channel] += row[channel];
      shares[channel] += factor * row[channel] * row[channel];
    }
  }
}

std::vector<float> Channels::means() const {
  std::vector<float> means;
  for (size_t channel = 0; rows > 0 && channel < sums.size(); ++channel)
    means.push_back(static_cast<float>(sums[channel] / static_cast<double>(rows)));
  return means;
}

std::vector<float> Channels::importance() const {
  // A channel that the samples leave idle may be used by other inputs.
  constexpr double kFloor = 0.02;
  std::vector<float> importance;
  for (size_t channel = 0; rows > 0 && channel < shares.size(); ++channel)
    importance.push_back(
        static_cast<float>(shares[channel] * static_cast<double>(shares.size()) / static_cast<double>(rows) + kFloor));
  return importance;
}

} // namespace pliant::quantize
