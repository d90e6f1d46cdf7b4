#include "measure/Benchmark.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <future>
#include <utility>

namespace pliant::measure {
namespace {

class Stopwatch {
public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(); }

private:
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

/// By nearest rank. Reorders the samples.
double quantile(std::vector<double> &samples, double fraction) {
  const auto rank = static_cast<ptrdiff_t>(std::ceil(fraction * static_cast<double>(samples.size())));
  const auto chosen = samples.begin() + std::max<ptrdiff_t>(rank, 1) - 1;
  std::ranges::nth_element(samples, chosen);
  return *chosen;
}

template <typename Body>
void repeat(const BenchmarkOptions &options, Body body) {
  constexpr int64_t kLeastRuns = 3;
  const Stopwatch watch;
  for (int64_t run = 0; options.runs != 0 ? run < options.runs : run < kLeastRuns || watch.seconds() < options.seconds;
       ++run)
    body();
}

double timeRun(Request &request) {
  const Stopwatch watch;
  request.run();
  return watch.seconds();
}

std::vector<double> timeRuns(pliant_model &model, const Feed &feed, const BenchmarkOptions &options) {
  Request request(model, feed);
  std::vector<double> samples;
  repeat(options, [&] { samples.push_back(timeRun(request)); });
  return samples;
}

std::vector<double> timeKernels(pliant_model &model, const Feed &feed, const BenchmarkOptions &options) {
  Request request(model, feed);
  std::vector<uint64_t> nanoseconds(pliant_model_kernel_count(&model));
  std::vector<std::vector<double>> samples(nanoseconds.size());
  const pliant_run_options profiling{.struct_size = sizeof profiling, .kernel_nanoseconds = nanoseconds.data()};
  repeat(options, [&] {
    request.run(&profiling);
    for (size_t kernel = 0; kernel < samples.size(); ++kernel)
      samples[kernel].push_back(static_cast<double>(std::exchange(nanoseconds[kernel], 0)) * 1e-9);
  });
  std::vector<double> medians(samples.size());
  std::ranges::transform(samples, medians.begin(), [](std::vector<double> &times) { return quantile(times, 0.5); });
  return medians;
}

} // namespace

BenchmarkResult benchmark(pliant_model &model, const Feed &feed, const BenchmarkOptions &options) {
  BenchmarkResult result;
  {
    Request cold(model, feed);
    result.first = timeRun(cold);
  }

  const Stopwatch watch;
  std::vector<std::future<std::vector<double>>> others;
  for (int caller = 1; caller < options.concurrency; ++caller)
    others.push_back(std::async(std::launch::async, [&] { return timeRuns(model, feed, options); }));
  std::vector<double> samples = timeRuns(model, feed, options);
  for (auto &other : others)
    std::ranges::copy(other.get(), std::back_inserter(samples));

  result.runs = std::ssize(samples);
  result.runsPerSecond = static_cast<double>(result.runs) / watch.seconds();
  result.least = quantile(samples, 0);
  result.median = quantile(samples, 0.5);
  result.p99 = quantile(samples, 0.99);
  if (options.profile)
    result.kernels = timeKernels(model, feed, options);
  return result;
}

} // namespace pliant::measure
