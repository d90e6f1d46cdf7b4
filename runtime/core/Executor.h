#pragma once

#include "runtime/core/Memory.h"
#include "runtime/core/Program.h"
#include "runtime/core/Signature.h"
#include "runtime/core/ThreadPool.h"

#include <chrono>

namespace pliant::runtime {

/// Runs a host program for one caller at a time. It keeps its memory between runs, so a warm one allocates only
/// outputs.
class Executor {
public:
  /// A `memoryLimit` of 0 is none.
  Executor(const Signature &signature, const Program &program, ThreadPool &pool, uint64_t memoryLimit);

  /// Gets this much memory for intermediates from the system now, and not during a run.
  void reserve(size_t bytes);

  /// `results` starts as nulls. If this throws, the caller destroys the tensors that it holds by then.
  void run(std::span<const pliant_input> inputs, std::span<pliant_tensor *> results,
           const pliant_run_options &settings);

  /// Whether it holds much memory that several runs in a row have not needed.
  bool isOversized() const;

private:
  using Clock = std::chrono::steady_clock;

  struct Arena {
    Block block;
    uint64_t charged = 0;
  };

  void execute(const step::Compute &compute);
  void execute(const step::Check &check);
  void execute(const step::ReadElement &read);
  void execute(const step::AllocateArena &allocate);
  void execute(const step::AllocateOutput &allocate);
  void execute(const step::Copy &copy);
  void execute(const step::Alias &alias);
  void execute(const step::Append &append);
  void execute(const step::Swap &swap);
  void execute(const step::Draw &draw);
  void execute(const step::Launch &launch);
  void execute(const step::Jump &jump);
  void execute(const step::JumpIfZero &jump);

  uint64_t byteCount(uint32_t reg) const;
  void charge(uint64_t &account, uint64_t bytes);
  void reserveScratch(uint64_t bytesPerThread);
  void stopIfAsked() const;
  void runKernel(const step::Launch &launch);
  [[noreturn]] void reportFault(const step::Launch &launch, format::KernelStatus status);

  const Signature &signature;
  const Program &program;
  ThreadPool &pool;
  const uint64_t memoryLimit;

  std::vector<int64_t> registers;
  std::vector<void *> buffers;
  std::vector<Arena> arenas;
  Block scratch;
  size_t scratchStride = 0;
  std::vector<const pliant_input *> orderedInputs;
  std::vector<void *> kernelBuffers;
  std::vector<int64_t> kernelSymbols;
  std::vector<format::KernelStatus> statuses; ///< All zero between launches.

  uint64_t mostCharged = 0; ///< By any run, within the limit.
  int smallRuns = 0;        ///< In a row, of a quarter of that or less.

  // The state of the current run.
  std::span<pliant_tensor *> outputs;
  pliant_run_options options = {};
  Clock::time_point startTime;
  size_t nextStep = 0;
  uint64_t draws = 0;
  uint64_t chargedInAll = 0; ///< What this run has asked for, whatever earlier runs left allocated.
  uint64_t chargedForScratch = 0;
};

} // namespace pliant::runtime
