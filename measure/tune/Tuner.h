// `pliant tune`: searches for faster configurations of a model's kernels, at some shapes and within a time.
#pragma once

#include "measure/tune/Proposals.h"

namespace pliant::tune {

struct Job {
  std::filesystem::path source, output;
  CompileOptions compile;
  std::vector<measure::Sizes> shapes;
  /// 0 means all that are available, and that nothing may be slower on one.
  int64_t threads = 0;
  /// The inputs that are not to be made up.
  std::function<measure::Feed(const pliant_model &)> readInputs;
  std::function<std::vector<Proposal>(const State &, const Site &, const Workload &)> propose = proposeMoves;
  /// Called now and then with what is being done, and once at the end with "done".
  std::function<void(const State *, std::string_view stage)> progress;
};

/// Starts from --tuning and from what the output has, and rewrites the output whenever it has something better. Throws
/// a CompileError if the model, a shape or one of those files is at fault.
void run(const Job &job, Budget &budget);

} // namespace pliant::tune
