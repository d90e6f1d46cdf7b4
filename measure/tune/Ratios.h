#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace pliant::tune {

/// 0 if there are none.
inline double medianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// Times over those of a rival, each pair taken within moments, so that the machine's drift cancels.
class Ratios {
public:
  void add(int64_t time, int64_t rival) {
    if (time > 0 && rival > 0)
      logs.push_back(std::log(static_cast<double>(time) / static_cast<double>(rival)));
  }

  size_t count() const { return logs.size(); }
  /// The share of its time that it saves: the median, as a logarithm. Negative if it is slower.
  double gain() const { return -medianOf(logs); }

  /// The standard error of that. A few samples may agree by chance, so it has a floor.
  double noise() const {
    constexpr double kErrorPerDeviation = 1.86, kLeastSpread = 0.01;
    std::vector<double> deviations = logs;
    for (const double median = -gain(); double &each : deviations)
      each = std::abs(each - median);
    return std::max(kErrorPerDeviation * medianOf(deviations), kLeastSpread) / std::sqrt(std::max<size_t>(count(), 1));
  }

private:
  std::vector<double> logs;
};

} // namespace pliant::tune
