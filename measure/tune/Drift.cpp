#include "measure/tune/Drift.h"

#include "measure/tune/Ratios.h"

namespace pliant::tune {
namespace {

struct Launch {
  size_t number;
  /// In each run, as logarithms: its time over its usual time, and the same for its neighbours.
  std::vector<double> own, around;
};

/// Those that ran every time, less any that is too brief to say much about the machine.
std::vector<Launch> witnessesIn(const std::vector<std::vector<int64_t>> &times) {
  constexpr double kLeastNanoseconds = 2000;
  std::vector<Launch> launches;
  for (size_t number = 0; number < times[0].size(); ++number) {
    std::vector<double> logs;
    for (const std::vector<int64_t> &run : times)
      if (run[number] > 0)
        logs.push_back(std::log(static_cast<double>(run[number])));
    const double usual = medianOf(logs);
    for (double &each : logs)
      each -= usual;
    if (logs.size() == times.size() && std::exp(usual) >= kLeastNanoseconds)
      launches.push_back({number, std::move(logs), {}});
  }
  return launches;
}

} // namespace

std::vector<std::vector<int64_t>> withoutDrift(std::vector<std::vector<int64_t>> times) {
  if (times.empty())
    return times;
  constexpr size_t kReach = 4;
  constexpr double kOutlier = 0.5;
  std::vector<Launch> launches = witnessesIn(times);
  double together = 0, spread = 0;
  for (size_t place = 0; place < launches.size(); ++place)
    for (size_t run = 0; run < times.size(); ++run) {
      std::vector<double> near;
      for (size_t other = place - std::min(place, kReach); other <= place + kReach && other < launches.size(); ++other)
        if (other != place)
          near.push_back(launches[other].own[run]);
      const double around = std::clamp(launches[place].around.emplace_back(medianOf(near)), -kOutlier, kOutlier);
      together += std::clamp(launches[place].own[run], -kOutlier, kOutlier) * around;
      spread += around * around;
    }
  const double trust = spread > 0 ? std::clamp(together / spread, 0.0, 1.0) : 0;
  for (const Launch &launch : launches)
    for (size_t run = 0; run < times.size(); ++run) {
      int64_t &time = times[run][launch.number];
      time = std::llround(static_cast<double>(time) * std::exp(-trust * launch.around[run]));
    }
  return times;
}

} // namespace pliant::tune
