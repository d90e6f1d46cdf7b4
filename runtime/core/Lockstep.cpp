#include "runtime/core/Lockstep.h"

#include <algorithm>
#include <unordered_map>

namespace pliant::runtime {
namespace {

using Executors = std::span<Executor *const>;

/// A kernel whose tasks are those of several launches, one after another. Its first buffer lists the launches.
void runEach(void *const *buffers, const int64_t *, int64_t begin, int64_t end, void *scratch,
             pliant_kernel_status *status) {
  for (const auto *launch = static_cast<const pliant_kernel_launch *>(buffers[0]); end > 0; ++launch) {
    if (begin < launch->tasks) {
      status->prepared = 0;
      launch->kernel(launch->buffers, launch->symbols, std::max<int64_t>(begin, 0), std::min(end, launch->tasks),
                     scratch, status);
    }
    begin -= launch->tasks;
    end -= launch->tasks;
  }
}

class Lockstep {
public:
  Lockstep(Host &host, int threads) : host(host), threads(threads) {}

  /// The runs share one arena, in which each slot has room for all of theirs.
  void allocate(const step::AllocateArena &arena, Executors runs) {
    const auto sumOf = [&](uint32_t reg) {
      int64_t sum = 0;
      for (const Executor *run : runs)
        sum = add(sum, static_cast<int64_t>(byteCount(run->valueOf(reg))));
      return sum;
    };
    std::byte *start = host.arena(arena.arena, sumOf(arena.bytes));
    for (const format::View &view : arena.views)
      slots[view.buffer()] = start + sumOf(view.offset());
  }

  void launch(const step::Launch &launch, Executors runs) {
    // In a shared slot the results follow each other, as a joint launch wants them. An empty result may have the
    // buffer of a slot that is in use, so it moves nothing.
    if (const auto slot = slots.find(launch.result); slot != slots.end())
      for (std::byte *place = slot->second; Executor *run : runs)
        if (const int64_t bytes = run->valueOf(launch.resultBytes); bytes > 0)
          run->pointBuffer(launch.result, std::exchange(place, place + bytes));
    if (!launch.joint)
      return launchApart(launch, runs);
    group.clear();
    int64_t total = 0;
    for (Executor *run : runs) {
      const int64_t rows = run->valueOf(launch.joint->rows);
      if (rows > launch.joint->most - total) {
        launchJointly(launch, total);
        group.clear();
        total = 0;
      }
      if (rows > 0)
        group.push_back(run);
      total = add(total, rows);
    }
    launchJointly(launch, total);
  }

private:
  /// Launches that are too small to keep all the threads busy become one.
  void launchApart(const step::Launch &launch, Executors runs) {
    constexpr int64_t kTasksForEach = 8;
    void *list = nullptr;
    pliant_kernel_launch all{.number = launch.number, .kernel = runEach, .buffers = &list};
    small.clear();
    for (Executor *run : runs) {
      const pliant_kernel_launch own = run->describe(launch, launch.variants);
      if (own.tasks >= kTasksForEach * threads && pliant_count_threads(&own, threads) == threads) {
        host.launch(&own);
      } else if (own.tasks > 0) {
        small.push_back(own);
        all.tasks = add(all.tasks, own.tasks);
        all.cycles = add(all.cycles, own.cycles);
        all.scratch = std::max(all.scratch, own.scratch);
        all.faults = own.faults;
      }
    }
    list = small.data();
    if (!small.empty())
      host.launch(small.size() == 1 ? small.data() : &all);
  }

  /// Whether the rows of the runs in `group` follow each other.
  bool liesTogether(const step::Joint &joint, const format::Rows &rows) const {
    const auto isGap = [&](const Executor *run, const Executor *next) {
      const auto *start = static_cast<const std::byte *>(run->buffer(rows.buffer()));
      return start + run->valueOf(joint.rows) * rows.bytes() != next->buffer(rows.buffer());
    };
    return std::ranges::adjacent_find(group, isGap) == group.end();
  }

  /// For the runs in `group`. Rows that lie apart, as those of inputs and outputs do, are copied.
  void launchJointly(const step::Launch &launch, int64_t total) {
    if (group.size() < 2)
      return launchApart(launch, group);
    const step::Joint &joint = *launch.joint;
    const auto spaceFor = [&](const format::Rows &rows) {
      constexpr int64_t kLine = format::kBufferAlignment;
      return liesTogether(joint, rows) ? 0 : add(multiply(total, rows.bytes()), kLine - 1) / kLine * kLine;
    };
    int64_t bytes = 0;
    for (const format::Rows &rows : joint.buffers)
      bytes = add(bytes, spaceFor(rows));
    std::byte *next = bytes == 0 ? nullptr : host.jointArena(bytes);
    places.clear();
    for (const format::Rows &rows : joint.buffers) {
      const int64_t space = spaceFor(rows);
      places.push_back(space == 0 ? group[0]->buffer(rows.buffer()) : std::exchange(next, next + space));
    }

    const auto copy = [&](size_t number, bool isResult) {
      auto *place = static_cast<std::byte *>(places[number]);
      for (Executor *run : group) {
        const int64_t size = run->valueOf(joint.rows) * joint.buffers[number].bytes();
        if (void *own = run->buffer(joint.buffers[number].buffer()); own != place)
          host.copy(isResult ? own : place, isResult ? place : own, size);
        place += size;
      }
    };
    for (size_t number = 0; number + 1 < places.size(); ++number)
      copy(number, /*isResult=*/false);
    if (const pliant_kernel_launch all = group[0]->describeJoint(launch, total, places); all.tasks > 0)
      host.launch(&all);
    copy(places.size() - 1, /*isResult=*/true);
  }

  Host &host; ///< Its arenas and its threads' scratch serve all the runs.
  const int threads;
  std::unordered_map<uint32_t, std::byte *> slots; ///< Where each buffer of a shared arena starts.
  std::vector<Executor *> group;
  std::vector<void *> places;
  std::vector<pliant_kernel_launch> small;
};

} // namespace

void runInLockstep(const Program &program, Executors executors, int threads) {
  Lockstep lockstep(executors[0]->host, threads);
  // In a loop, one run may begin a trip while another still needs the arena of the trip before.
  const bool sharesArenas = !program.hasLoops;
  std::vector<Executor *> earliest;
  for (;;) {
    // Runs part at a branch or a loop. Those that are ahead wait there for the rest.
    const Step *next = nullptr;
    for (Executor *executor : executors) {
      const Step *own = executor->runToLaunch(sharesArenas);
      if (own && (!next || own < next)) {
        next = own;
        earliest.clear();
      }
      if (own && own == next)
        earliest.push_back(executor);
    }
    if (!next)
      return;
    if (const auto *launch = std::get_if<step::Launch>(next))
      lockstep.launch(*launch, earliest);
    else
      lockstep.allocate(std::get<step::AllocateArena>(*next), earliest);
    for (Executor *executor : earliest)
      executor->passStep();
  }
}

} // namespace pliant::runtime
