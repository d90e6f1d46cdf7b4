#include "measure/tune/Candidates.h"

#include "runtime/core/CpuCount.h"

namespace pliant::tune {
namespace {

constexpr int kMostCompilers = 16;
constexpr double kLongestCompile = 20;

} // namespace

Candidates::Candidates(const TunableModel &model, const TemporaryFolder &folder, const Budget &budget)
    : model(model), folder(folder), budget(budget), compilers(std::min(runtime::availableCpus(), kMostCompilers)) {}

int64_t Candidates::numberOf(size_t kernel, const CompilationInfo &info) {
  const auto [entry, isNew] = numbers.try_emplace({kernel, info.str()}, all.size());
  if (isNew)
    all.push_back({kernel, info});
  return entry->second;
}

void Candidates::compile(std::span<const int64_t> wanted) try {
  std::deque<int64_t> waiting;
  for (const int64_t number : wanted)
    if (number != kOwn && !all[number].isCompiled && all[number].failure.empty() &&
        !llvm::is_contained(waiting, number))
      waiting.push_back(number);
  while (!waiting.empty() || llvm::any_of(compilers, [](const Compiler &each) { return each.job != kOwn; })) {
    budget.check();
    for (Compiler &compiler : compilers) {
      if (compiler.job != kOwn)
        collect(compiler);
      if (compiler.job == kOwn && !waiting.empty()) {
        start(compiler, waiting.front());
        waiting.pop_front();
      }
    }
  }
} catch (const OutOfTime &) {
  // Nothing may go on compiling while the last timings are taken.
  for (Compiler &compiler : compilers) {
    compiler.child.reset();
    compiler.job = kOwn;
  }
  throw;
}

void Candidates::start(Compiler &compiler, int64_t number) {
  if (!compiler.child)
    compiler.child.emplace([this](const json::Value &request) {
      // What a compile leaves behind if it is killed then goes with the tuner's folder.
      setenv("TMPDIR", folder.pathOf("").c_str(), /*replace=*/1);
      const json::Array &words = *request.getAsArray();
      model.compile(decode<uint64_t>(words[0]), CompilationInfo::parse(decode<std::string>(words[1])),
                    pathOf(decode<int64_t>(words[2])));
      return nullptr;
    });
  compiler.child->send(json::Array{all[number].kernel, all[number].info.str(), number});
  compiler.job = number;
  compiler.since = budget.spent();
}

void Candidates::collect(Compiler &compiler) {
  std::optional<Child::Reply> reply = compiler.child->receive(/*milliseconds=*/2);
  if (!reply && budget.spent() - compiler.since < kLongestCompile)
    return;
  Candidate &candidate = all[std::exchange(compiler.job, kOwn)];
  candidate.isCompiled = reply && reply->failure.empty();
  candidate.isIllegal = reply && reply->isFault;
  if (candidate.isIllegal) {
    candidate.failure = reply->failure;
  } else if (!candidate.isCompiled) {
    candidate.failure = "compiling it failed: " + (reply ? reply->failure : "it hung");
    compiler.child.reset();
  }
}

} // namespace pliant::tune
