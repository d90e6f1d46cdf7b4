#include "runtime/core/Model.h"

#include "runtime/core/CpuCount.h"
#include "runtime/core/Error.h"
#include "runtime/core/Tensor.h"

#include <algorithm>
#include <tuple>

namespace pliant::runtime {
namespace {

int threadCount(int64_t requested) {
  if (requested < 0 || requested > ThreadPool::kMaxThreads)
    throw Error(PLIANT_ERROR_USAGE, "threads is " + std::to_string(requested) + ", but must be between 1 and " +
                                        std::to_string(ThreadPool::kMaxThreads));
  return requested == 0 ? std::min(availableCpus(), ThreadPool::kMaxThreads) : static_cast<int>(requested);
}

} // namespace

Model::Model(std::shared_ptr<const Artifact> source, const pliant_model_options &options)
    : artifact(std::move(source)), signature(*artifact), library(*artifact, options.max_cpu),
      program(decodeProgram(*artifact, library.number(), library.entries())), memoryLimit(options.memory_limit),
      pool(threadCount(options.threads)), residents(*artifact, program.buffers, pool.size()) {
  if (artifact->model().symbols()->size() == 0)
    return;
  // Fresh pages can cost more than the arithmetic on them, which would slow the first run at each larger shape. The
  // file's size stands in for the model's scale.
  constexpr uint64_t kMostHeadroom = 32 << 20;
  std::unique_ptr<Executor> first = takeExecutor();
  first->host.reserve(
      std::min({2 * artifact->bytes().size(), kMostHeadroom, memoryLimit ? memoryLimit : kMostHeadroom}));
  keepExecutor(std::move(first));
}

Model::~Model() {
  for (const std::atomic<Executor *> &slot : idle)
    delete slot.load();
}

void Model::releaseMemory() {
  for (std::atomic<Executor *> &slot : idle)
    delete slot.exchange(nullptr, std::memory_order_acquire);
  dropRecycledBlocks();
  Device::dropPools();
}

void Model::run(std::span<const pliant_input> inputs, std::span<pliant_tensor *> outputs,
                const pliant_run_options &options) {
  std::unique_ptr<Executor> executor = takeExecutor();
  executor->interceptor = interceptor;
  try {
    executor->run(inputs, outputs, options);
  } catch (...) {
    executor->host.abandon();
    for (pliant_tensor *&output : outputs)
      destroyTensor(std::exchange(output, nullptr));
    keepExecutor(std::move(executor));
    throw;
  }
  keepExecutor(std::move(executor));
}

std::unique_ptr<Executor> Model::takeExecutor() {
  for (std::atomic<Executor *> &slot : idle)
    if (slot.load(std::memory_order_relaxed))
      if (Executor *executor = slot.exchange(nullptr, std::memory_order_acquire))
        return std::unique_ptr<Executor>(executor);
  return std::make_unique<Executor>(signature, program, residents, pool, memoryLimit);
}

void Model::keepExecutor(std::unique_ptr<Executor> executor) {
  if (executor->host.isOversized())
    return dropRecycledBlocks();
  for (std::atomic<Executor *> &slot : idle) {
    Executor *empty = nullptr;
    if (slot.compare_exchange_strong(empty, executor.get(), std::memory_order_release)) {
      std::ignore = executor.release();
      return;
    }
  }
}

} // namespace pliant::runtime
