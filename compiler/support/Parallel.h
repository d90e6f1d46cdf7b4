#pragma once

#include "llvm/Support/ThreadPool.h"

#include <future>

namespace pliant {

/// Calls `job` with each number below `count`, on all cores. If any of them throw, the first one's exception comes out.
inline void forEachInParallel(size_t count, llvm::function_ref<void(size_t)> job) {
  if (count == 1)
    return job(0);
  // LLVM's pool is built without exceptions, so each job's are caught by its own future.
  std::vector<std::packaged_task<void()>> jobs;
  jobs.reserve(count);
  for (size_t number = 0; number < count; ++number)
    jobs.emplace_back([=] { job(number); });
  llvm::DefaultThreadPool pool;
  for (auto &each : jobs)
    pool.async(std::ref(each));
  pool.wait();
  for (auto &each : jobs)
    each.get_future().get();
}

} // namespace pliant
