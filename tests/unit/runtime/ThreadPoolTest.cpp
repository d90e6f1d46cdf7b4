#include "runtime/core/ThreadPool.h"
#include "runtime/format/KernelAbi.h"
#include "tests/unit/runtime/TestModel.h"

#include <csignal>
#include <future>
#include <sys/wait.h>
#include <unistd.h>

namespace pliant::test {
namespace {

using namespace runtime;
using namespace testing;

constexpr int64_t kCostly = 1'000'000'000;

using Body = std::function<void(int thread, int64_t begin, int64_t end)>;

/// Runs a function as if it were a kernel.
int launch(ThreadPool &pool, int64_t tasks, int64_t cycles, Body body) {
  const auto kernel = [](void *const *buffers, const int64_t *, int64_t begin, int64_t end, void *,
                         format::KernelStatus *status) {
    (*static_cast<Body *>(buffers[0]))(status - static_cast<format::KernelStatus *>(buffers[1]), begin, end);
  };
  std::vector<format::KernelStatus> statuses(pool.size());
  const std::array<void *, 2> buffers = {&body, statuses.data()};
  const pliant_kernel_launch described{.kernel = kernel, .buffers = buffers.data(), .tasks = tasks, .cycles = cycles};
  return pool.run({&described, nullptr, 0, statuses.data()});
}

bool runsEachTaskOnce(ThreadPool &pool, int64_t tasks, int64_t cycles = kCostly) {
  std::vector<char> visits(tasks);
  launch(pool, tasks, cycles, [&](int, int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task)
      ++visits[task];
  });
  return std::ranges::count(visits, 1) == tasks;
}

/// Returns only if every thread of the pool takes part. Gives the first task that each one ran.
std::vector<int64_t> meet(ThreadPool &pool, int64_t tasks) {
  std::vector<int64_t> firstTasks(pool.size(), -1);
  std::atomic<int> arrived = 0;
  launch(pool, tasks, kCostly, [&](int thread, int64_t begin, int64_t) {
    if (firstTasks[thread] < 0) {
      firstTasks[thread] = begin;
      ++arrived;
    }
    while (arrived < pool.size())
      std::this_thread::yield();
  });
  return firstTasks;
}

/// Returns only once no worker of this process is spinning.
void awaitSleepingWorkers() {
  for (const auto &task : std::filesystem::directory_iterator("/proc/self/task"))
    while (readFile(task.path() / "stat").find("(pliant-worker) R") != std::string::npos)
      std::this_thread::yield();
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 3, 8}) {
    ThreadPool pool(threads);
    for (const int64_t tasks : {1, 2, 3, 7, 127, 128, 129, 1000, 1'000'003})
      for (const int64_t cycles : {int64_t{0}, int64_t{20'000}, int64_t{55'555}, INT64_MAX})
        EXPECT_TRUE(runsEachTaskOnce(pool, tasks, cycles)) << threads << " " << tasks << " " << cycles;
  }
}

TEST(ThreadPool, SurvivesManyLaunchesInARow) {
  ThreadPool pool(3);
  for (int i = 0; i < 30'000; ++i)
    ASSERT_TRUE(runsEachTaskOnce(pool, 2 + i % 40, 20'000 + i % 7 * 9'000));
}

TEST(ThreadPool, SplitsHugeTaskCountsInFewCalls) {
  ThreadPool pool(2);
  std::atomic<int64_t> total = 0, calls = 0;
  launch(pool, INT64_MAX, kCostly, [&](int, int64_t begin, int64_t end) {
    total += end - begin;
    ++calls;
  });
  EXPECT_EQ(total, INT64_MAX);
  EXPECT_LE(calls, 14);
}

TEST(ThreadPool, KeepsCheapLaunchesOnTheCaller) {
  ThreadPool pool(4);
  std::vector<std::array<int64_t, 3>> calls;
  launch(pool, 1000, 19'999, [&](int thread, int64_t begin, int64_t end) { calls.push_back({thread, begin, end}); });
  EXPECT_THAT(calls, ElementsAre(ElementsAre(0, 0, 1000)));
}

TEST(ThreadPool, GivesEachThreadTheSameShareEvenAfterSleeping) {
  ThreadPool pool(4);
  for (int repeat = 0; repeat < 3; ++repeat) {
    EXPECT_THAT(meet(pool, 4000), ElementsAre(0, 1000, 2000, 3000));
    awaitSleepingWorkers();
  }
}

TEST(ThreadPool, TakesOverTheShareOfAThreadThatIsHeldUp) {
  ThreadPool pool(2);
  std::atomic<int64_t> done = 0, byCaller = 0;
  launch(pool, 128, kCostly, [&](int thread, int64_t begin, int64_t end) {
    while (thread == 1 && done + end - begin < 128)
      std::this_thread::yield();
    done += end - begin;
    byCaller += thread == 0 ? end - begin : 0;
  });
  EXPECT_GE(byCaller, 96);
}

TEST(ThreadPool, LetsASecondCallerRunByItself) {
  ThreadPool pool(2);
  int threadsForSecond = 0;
  launch(pool, 2, kCostly, [&](int, int64_t begin, int64_t) {
    if (begin == 0)
      threadsForSecond = launch(pool, 100, kCostly, [](int, int64_t, int64_t) {});
  });
  EXPECT_EQ(threadsForSecond, 1);
}

int exitStatusOf(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

TEST(ThreadPool, WorksInAChildForkedDuringALaunch) {
  auto pool = std::make_unique<ThreadPool>(3);
  std::atomic<bool> started = false, forked = false;
  std::jthread caller([&] {
    launch(*pool, 3, kCostly, [&](int, int64_t, int64_t) {
      started = true;
      while (!forked)
        std::this_thread::yield();
    });
  });
  while (!started)
    std::this_thread::yield();
  const pid_t child = fork();
  if (child == 0) {
    const bool right = meet(*pool, 3) == std::vector<int64_t>{0, 1, 2};
    pool.reset();
    _exit(right ? 0 : 1);
  }
  forked = true;
  EXPECT_EQ(exitStatusOf(child), 0);
}

TEST(ThreadPool, CanBeDestroyedUnusedInAChild) {
  auto pool = std::make_unique<ThreadPool>(3);
  const pid_t child = fork();
  if (child == 0) {
    pool.reset();
    _exit(0);
  }
  EXPECT_EQ(exitStatusOf(child), 0);
}

TEST(ThreadPool, SurvivesBeingStoppedAndContinued) {
  constexpr int kStops = 20;
  const pid_t child = fork();
  if (child == 0) {
    ThreadPool pool(3);
    bool right = true;
    for (int stop = 0; stop < kStops; ++stop) {
      right &= meet(pool, 3) == std::vector<int64_t>{0, 1, 2};
      if (stop % 2 == 0)
        awaitSleepingWorkers();
      raise(SIGSTOP);
    }
    _exit(right ? 0 : 1);
  }
  for (int stop = 0; stop < kStops; ++stop) {
    waitpid(child, nullptr, WUNTRACED);
    kill(child, SIGCONT);
  }
  EXPECT_EQ(exitStatusOf(child), 0);
}

TEST(ThreadPool, ServesConcurrentCallersOfOneModel) {
  TestModel built;
  buildSixTimes(built);
  const measure::Model model = built.load({.threads = 2});
  const auto call = [&](float value) {
    for (size_t size = 1; size < 20'000; size += 97)
      if (run(model, {{"x", floats(std::vector<float>(size, value))}}) != std::vector<float>(size, 6 * value))
        return false;
    return true;
  };
  std::array<std::future<bool>, 6> callers;
  for (float value = 1; auto &caller : callers)
    caller = std::async(std::launch::async, call, value++);
  for (auto &caller : callers)
    EXPECT_TRUE(caller.get());
}

} // namespace
} // namespace pliant::test
