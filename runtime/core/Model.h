#pragma once

#include "runtime/core/Executor.h"
#include "runtime/core/KernelLibrary.h"

#include <array>
#include <atomic>

namespace pliant::runtime {

/// An artifact made ready to run, for any number of callers at once.
class Model {
public:
  Model(std::shared_ptr<const Artifact> source, const pliant_model_options &options);
  Model(const Model &) = delete;
  Model &operator=(const Model &) = delete;
  ~Model();

  /// `outputs` starts as nulls, and is left so if this throws.
  void run(std::span<const pliant_input> inputs, std::span<pliant_tensor *> outputs, const pliant_run_options &options);

  void releaseMemory();

  /// These two swap kernels in, and must not be called during a run. The interceptor must outlive the runs. The
  /// artifact must outlive the model, and its device kernels get the numbers from the one that is returned on.
  void intercept(const Interceptor *next) { interceptor = next; }
  int64_t adoptDeviceKernels(const Artifact &other) { return residents.adopt(other); }

  const Signature &ports() const { return signature; }
  size_t launchCount() const { return program.launchCount; }
  const char *target() const { return library.target(); }
  int threads() const { return pool.size(); }

private:
  std::unique_ptr<Executor> takeExecutor();
  void keepExecutor(std::unique_ptr<Executor> executor);

  const std::shared_ptr<const Artifact> artifact;
  const Signature signature;
  const KernelLibrary library;
  Program program;
  const uint64_t memoryLimit;
  /// Executors that no caller is using, each owned by its slot. There is no lock for a fork to leave held.
  std::array<std::atomic<Executor *>, 256> idle = {};
  ThreadPool pool;
  Residents residents;
  const Interceptor *interceptor = nullptr;
};

} // namespace pliant::runtime

struct pliant_model : pliant::runtime::Model {
  using Model::Model;

  /// The caller's hold on it, which its states share.
  std::shared_ptr<pliant_model> self;
};
