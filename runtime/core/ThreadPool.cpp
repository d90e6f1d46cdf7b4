#include "runtime/core/ThreadPool.h"

#include <algorithm>
#include <pthread.h>
#include <tuple>

namespace pliant::runtime {
namespace {

/// Greater in a forked child than in its parent.
uint32_t processGeneration = 1;
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { ++processGeneration; });

/// A unit is the smallest piece that can change hands. Halving a share of 64 makes seven calls of the kernel.
constexpr int64_t kMostUnitsPerThread = 64;
constexpr int64_t kLeastCyclesPerUnit = 5'000;

} // namespace

ThreadPool::ThreadPool(int threads)
    : threads(threads), teamGeneration(processGeneration), team(std::make_unique<Team>(threads)) {}

ThreadPool::~ThreadPool() { abandonInheritedTeam(); }

int ThreadPool::runShared(const KernelCall &call, int64_t cycles) {
  if (holder.exchange(processGeneration, std::memory_order_acquire) == processGeneration) {
    call.runAlone();
    return 1;
  }
  const auto release = [](std::atomic<uint32_t> *word) { word->store(0, std::memory_order_release); };
  const std::unique_ptr<std::atomic<uint32_t>, decltype(release)> held(&holder);

  abandonInheritedTeam();
  if (!team)
    team = std::make_unique<Team>(threads);

  const int64_t participants = std::min({int64_t{threads}, call.tasks, cycles / kLeastCyclesPerThread});
  const int64_t unitsPerThread = std::min(cycles / participants / kLeastCyclesPerUnit, kMostUnitsPerThread);
  const int64_t units = std::min(participants * unitsPerThread, call.tasks);
  team->run(call, static_cast<int>(participants), static_cast<uint32_t>(units));
  return static_cast<int>(participants);
}

/// A fork copies the team but not its threads, so the child can neither use it nor join them.
void ThreadPool::abandonInheritedTeam() {
  if (teamGeneration != processGeneration) {
    std::ignore = team.release();
    teamGeneration = processGeneration;
  }
}

} // namespace pliant::runtime
