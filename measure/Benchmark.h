#pragma once

#include "measure/Runtime.h"

namespace pliant::measure {

struct BenchmarkOptions {
  int concurrency = 1; ///< How many callers run the model at once.
  double seconds = 1;  ///< How long they keep at it. Each makes at least three runs.
  int64_t runs = 0;    ///< If not 0, each caller makes exactly this many runs instead.
  bool profile = false;
};

/// Times are in seconds.
struct BenchmarkResult {
  double first = 0; ///< The cold run, which the other figures leave out.
  double least = 0, median = 0, p99 = 0;
  int64_t runs = 0;
  double runsPerSecond = 0;
  /// If profiled: the median of each kernel, from further runs by one caller, as timing them slows a run.
  std::vector<double> kernels;
};

BenchmarkResult benchmark(pliant_model &model, const Feed &feed, const BenchmarkOptions &options);

} // namespace pliant::measure
