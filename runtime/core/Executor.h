#pragma once

#include "runtime/core/Host.h"
#include "runtime/core/Program.h"

#include <functional>

namespace pliant::runtime {

class Executor;

/// Takes over each launch, to run the launch's own code or other code in its place.
using Interceptor = std::function<void(Executor &, const step::Launch &)>;

/// Runs a program's steps, for one caller at a time.
class Executor {
public:
  /// A `memoryLimit` of 0 is none.
  Executor(const Signature &signature, const Program &program, const Residents &residents, ThreadPool &pool,
           uint64_t memoryLimit);

  /// `results` starts as nulls. If this throws, the caller destroys the tensors that it holds by then.
  void run(std::span<const pliant_input> inputs, std::span<pliant_tensor *> results,
           const pliant_run_options &settings);

  /// These three are for an interceptor.
  void launchOwn(const step::Launch &launch);
  void *buffer(uint32_t number) const { return buffers.at(number); }
  int64_t valueOf(uint32_t reg) const { return registers.at(reg); }

  Host host;
  const Interceptor *interceptor = nullptr;

private:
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
  void execute(const step::CallNative &call);
  void execute(const step::CallEngine &call);
  void execute(const step::Jump &jump);
  void execute(const step::JumpIfZero &jump);

  /// Each is valid until its next call.
  void *const *addressesOf(std::span<const uint32_t> numbers);
  const int64_t *valuesOf(std::span<const uint32_t> regs);

  const Signature &signature;
  const Program &program;

  std::vector<int64_t> registers;
  std::vector<void *> buffers;
  std::vector<const pliant_input *> orderedInputs;
  std::vector<void *> gatheredBuffers;
  std::vector<int64_t> gatheredRegisters;
  size_t nextStep = 0;
};

} // namespace pliant::runtime
