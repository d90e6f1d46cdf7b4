#include "runtime/core/Model.h"

#include "runtime/core/CpuCount.h"
#include "runtime/core/Error.h"
#include "runtime/core/Tensor.h"

#include <algorithm>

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
      program(decodeProgram(*artifact, library.number(), library.entries())), pool(threadCount(options.threads)),
      residents(*artifact, program.buffers, {sizeof options, pool.size(), options.memory_limit, options.max_cpu}),
      executors([this, limit = options.memory_limit] {
        return std::make_unique<Executor>(signature, program, residents, pool, limit);
      }) {
  if (artifact->model().symbols()->size() == 0)
    return;
  // Fresh pages can cost more than the arithmetic on them, which would slow the first run at each larger shape. The
  // file's size stands in for the model's scale.
  constexpr uint64_t kMostHeadroom = 32 << 20;
  const uint64_t limit = options.memory_limit != 0 ? options.memory_limit : kMostHeadroom;
  const ExecutorPool::Loan first(executors);
  first->host.reserve(std::min({2 * artifact->bytes().size(), kMostHeadroom, limit}));
}

// This also keeps its weights on a device from lingering in that device's pool.
Model::~Model() { releaseMemory(); }

void Model::run(std::span<const pliant_input> inputs, std::span<pliant_tensor *> outputs,
                const pliant_run_options &options) {
  artifact->checkIntact();
  const ExecutorPool::Loan executor(executors);
  executor->interceptor = interceptor;
  try {
    executor->run(inputs, outputs, options);
  } catch (...) {
    executor->host.abandon();
    for (pliant_tensor *&output : outputs)
      destroyTensor(std::exchange(output, nullptr));
    throw;
  }
}

} // namespace pliant::runtime
