#include "runtime/core/ThreadPool.h"

#include <algorithm>
#include <pthread.h>
#include <tuple>

namespace pliant::runtime {
namespace {

/// Greater in a forked child than in its parent.
uint32_t processGeneration = 1;
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { ++processGeneration; });

} // namespace

ThreadPool::ThreadPool(int threads, Workers kind)
    : threads(threads), kind(kind), teamGeneration(processGeneration), team(std::make_unique<Team>(threads, kind)) {}

ThreadPool::~ThreadPool() { abandonInheritedTeam(); }

int ThreadPool::runShared(const pliant_call &call, int participants) {
  if (kind == Workers::Guests) {
    guestCalls.fetch_add(1, std::memory_order_relaxed);
    participants = std::min(participants, team->expected());
  }
  if (participants == 1 || holder.exchange(processGeneration, std::memory_order_acquire) == processGeneration) {
    pliant_run_alone(&call);
    return 1;
  }
  const auto release = [](std::atomic<uint32_t> *word) { word->store(0, std::memory_order_release); };
  const std::unique_ptr<std::atomic<uint32_t>, decltype(release)> held(&holder);

  abandonInheritedTeam();
  if (!team)
    team = std::make_unique<Team>(threads, kind);
  team->run(call, participants);
  return participants;
}

/// A fork copies the team but not its threads, so the child can neither use it nor join them.
void ThreadPool::abandonInheritedTeam() {
  if (kind == Workers::Own && teamGeneration != processGeneration) {
    std::ignore = team.release();
    teamGeneration = processGeneration;
  }
}

} // namespace pliant::runtime
