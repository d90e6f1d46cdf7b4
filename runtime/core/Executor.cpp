#include "runtime/core/Executor.h"

#include "runtime/core/Error.h"
#include "runtime/core/Tensor.h"

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstring>

namespace pliant::runtime {
namespace {

using std::to_string;

[[noreturn]] void failOverflow() {
  throw Error(PLIANT_ERROR_LIMIT, "these inputs lead to a size that overflows 64 bits");
}

int64_t add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum))
    failOverflow();
  return sum;
}

int64_t multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product))
    failOverflow();
  return product;
}

int64_t floorDiv(int64_t a, int64_t b) {
  if (b == 0 || b == -1) // The CPU traps on INT64_MIN / -1 too.
    return multiply(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

int64_t mod(int64_t a, int64_t b) {
  if (b == 0 || b == -1)
    return 0;
  const int64_t remainder = a % b;
  return remainder != 0 && (a < 0) != (b < 0) ? remainder + b : remainder;
}

int64_t apply(format::Operator op, int64_t a, int64_t b) {
  switch (op) {
  case format::Operator::Add:
    return add(a, b);
  case format::Operator::Mul:
    return multiply(a, b);
  case format::Operator::FloorDiv:
    return floorDiv(a, b);
  case format::Operator::Mod:
    return mod(a, b);
  case format::Operator::Min:
    return std::min(a, b);
  case format::Operator::Max:
    return std::max(a, b);
  case format::Operator::Broadcast:
    return a == 1 ? b : a;
  }
  __builtin_unreachable();
}

int64_t readInteger(const void *data, size_t element, format::ElementType type) {
  switch (type) {
  case format::ElementType::Bool:
    return static_cast<const uint8_t *>(data)[element] != 0;
  case format::ElementType::Int8:
    return static_cast<const int8_t *>(data)[element];
  case format::ElementType::UInt8:
    return static_cast<const uint8_t *>(data)[element];
  case format::ElementType::Int16:
    return static_cast<const int16_t *>(data)[element];
  case format::ElementType::UInt16:
    return static_cast<const uint16_t *>(data)[element];
  case format::ElementType::Int32:
    return static_cast<const int32_t *>(data)[element];
  case format::ElementType::UInt32:
    return static_cast<const uint32_t *>(data)[element];
  case format::ElementType::UInt64:
    if (static_cast<const uint64_t *>(data)[element] > INT64_MAX)
      failOverflow();
    [[fallthrough]];
  default:
    return static_cast<const int64_t *>(data)[element];
  }
}

} // namespace

Executor::Executor(const Signature &signature, const Program &program, ThreadPool &pool, uint64_t memoryLimit)
    : signature(signature), program(program), pool(pool), memoryLimit(memoryLimit), arenas(program.arenaCount),
      orderedInputs(signature.inputs.size()), kernelBuffers(program.mostArguments),
      kernelSymbols(program.mostArguments), statuses(pool.size()) {}

void Executor::reserve(size_t bytes) {
  if (arenas.empty())
    return;
  arenas[0].block.reserve(bytes);
  arenas[0].block.touchPages();
}

void Executor::run(std::span<const pliant_input> inputs, std::span<pliant_tensor *> results,
                   const pliant_run_options &settings) {
  outputs = results;
  options = settings;
  if (options.timeout > 0)
    startTime = Clock::now();
  chargedInAll = chargedForScratch = draws = 0;
  for (Arena &arena : arenas)
    arena.charged = 0;
  registers = program.registers;
  buffers = program.buffers;
  signature.bind(inputs, orderedInputs, registers, buffers);

  for (nextStep = 0; nextStep < program.steps.size();)
    std::visit([this](const auto &step) { execute(step); }, program.steps[nextStep++]);

  if (std::ranges::find(outputs, nullptr) != outputs.end())
    throw Error(PLIANT_ERROR_INTERNAL, "the host program ended without making every output");
  smallRuns = chargedInAll <= mostCharged / 4 ? smallRuns + (smallRuns < INT_MAX) : 0;
}

bool Executor::isOversized() const {
  constexpr uint64_t kAlwaysKept = 64 << 20;
  constexpr int kPatience = 8;
  return mostCharged > kAlwaysKept && smallRuns >= kPatience;
}

void Executor::execute(const step::Compute &compute) {
  int64_t *values = registers.data();
  for (const format::Operation &operation : compute.operations)
    values[operation.result()] = apply(operation.op(), values[operation.a()], values[operation.b()]);
}

void Executor::execute(const step::Check &check) {
  if (registers[check.condition] >= 0) [[likely]]
    return;
  const auto &text = *check.source->text();
  std::string message = text[0]->str();
  for (uint32_t i = 1; i < text.size(); ++i)
    message += to_string(registers[check.source->values()->Get(i - 1)]) + text[i]->str();
  throw Error(PLIANT_ERROR_INPUT, message);
}

void Executor::execute(const step::ReadElement &read) {
  registers[read.result] = readInteger(buffers[read.buffer], read.element, read.type);
}

void Executor::execute(const step::AllocateArena &allocate) {
  Arena &arena = arenas[allocate.arena];
  const uint64_t bytes = byteCount(allocate.bytes);
  charge(arena.charged, bytes);
  arena.block.reserve(bytes);
  for (const format::View &view : allocate.views)
    buffers[view.buffer()] = arena.block.data() + registers[view.offset()];
}

void Executor::execute(const step::AllocateOutput &allocate) {
  const pliant_port &port = signature.outputs[allocate.output];
  // Even an empty output's strides must fit, or nobody could index it.
  auto extent = static_cast<int64_t>(port.elementSize);
  bool empty = false;
  for (const uint32_t reg : allocate.shape) {
    if (registers[reg] < 0)
      throw Error(PLIANT_ERROR_INPUT, "these inputs give output '" + std::string(port.name) + "' an axis of size " +
                                          to_string(registers[reg]));
    empty |= registers[reg] == 0;
    extent = multiply(extent, std::max<int64_t>(registers[reg], 1));
  }
  const uint64_t bytes = empty ? 0 : extent;
  uint64_t charged = 0;
  charge(charged, bytes);

  pliant_tensor *tensor = createTensor(port.type, allocate.shape.size(), bytes);
  destroyTensor(std::exchange(outputs[allocate.output], tensor));
  std::ranges::transform(allocate.shape, tensor->shape.begin(), [&](uint32_t reg) { return registers[reg]; });
  buffers[port.buffer] = tensor->data.data();
}

void Executor::execute(const step::Copy &copy) {
  if (const uint64_t bytes = byteCount(copy.bytes); bytes != 0)
    std::memmove(buffers[copy.target], buffers[copy.source], bytes);
}

void Executor::execute(const step::Alias &alias) { buffers[alias.target] = buffers[alias.source]; }

void Executor::execute(const step::Append &append) {
  Arena &arena = arenas[append.arena];
  const uint64_t offset = byteCount(append.offset), bytes = byteCount(append.bytes);
  const uint64_t end = add(registers[append.offset], registers[append.bytes]);
  charge(arena.charged, end);
  if (!arena.block.data() || end > arena.block.size()) {
    // Doubling keeps a long loop's copying linear.
    Block larger(end + offset);
    std::copy_n(arena.block.data(), offset, larger.data());
    arena.block = std::move(larger);
  }
  std::copy_n(static_cast<const std::byte *>(buffers[append.source]), bytes, arena.block.data() + offset);
  buffers[append.target] = arena.block.data();
}

void Executor::execute(const step::Swap &swap) {
  std::swap(arenas[swap.arena], arenas[swap.other]);
  buffers[swap.target] = arenas[swap.arena].block.data();
}

void Executor::execute(const step::Draw &draw) {
  // Kernels hash this, so neighbouring numbers will do. Seed 1 counts from 0, as the reference interpreter does.
  uint64_t bits = (options.seed - 1) * 0x9E3779B97F4A7C15 + draws++;
  if (options.seed == 0)
    arc4random_buf(&bits, sizeof bits);
  registers[draw.result] = static_cast<int64_t>(bits % (uint64_t{1} << 47));
}

void Executor::execute(const step::Launch &launch) {
  runKernel(launch);
  if (options.observe) [[unlikely]]
    options.observe(options.context, launch.number, buffers[launch.result], byteCount(launch.resultBytes));
}

void Executor::runKernel(const step::Launch &launch) {
  const step::Variant &variant = *std::find_if(launch.variants.begin(), launch.variants.end() - 1,
                                               [&](const step::Variant &v) { return registers[v.guard] >= 0; });
  const int64_t tasks = registers[variant.tasks];
  if (tasks <= 0)
    return;
  stopIfAsked();
  if (registers[variant.scratch] != 0)
    reserveScratch(byteCount(variant.scratch));
  std::ranges::transform(variant.buffers, kernelBuffers.begin(), [&](uint32_t buffer) { return buffers[buffer]; });
  std::ranges::transform(variant.symbols, kernelSymbols.begin(), [&](uint32_t reg) { return registers[reg]; });
  const KernelCall call{variant.kernel, kernelBuffers.data(), kernelSymbols.data(), tasks,
                        scratch.data(), scratchStride,        statuses.data()};

  const Clock::time_point before = options.kernel_nanoseconds ? Clock::now() : Clock::time_point();
  const int threads = pool.run(call, registers[variant.cycles]);
  if (options.kernel_nanoseconds)
    options.kernel_nanoseconds[launch.number] += std::chrono::nanoseconds(Clock::now() - before).count();

  for (int thread = 0; thread < threads; ++thread)
    if (statuses[thread].fault != 0) [[unlikely]]
      reportFault(launch, statuses[thread]);
}

void Executor::execute(const step::Jump &jump) {
  stopIfAsked();
  nextStep = jump.target;
}

void Executor::execute(const step::JumpIfZero &jump) {
  if (registers[jump.condition] == 0)
    nextStep = jump.target;
}

uint64_t Executor::byteCount(uint32_t reg) const {
  if (registers[reg] < 0) [[unlikely]]
    throw Error(PLIANT_ERROR_INPUT, "these inputs lead to a tensor of negative size");
  return registers[reg];
}

/// Raises `account`, which is part of what this run has asked for, to `bytes`.
void Executor::charge(uint64_t &account, uint64_t bytes) {
  if (bytes <= account)
    return;
  chargedInAll += bytes - std::exchange(account, bytes);
  if (memoryLimit != 0 && chargedInAll > memoryLimit)
    throw Error(PLIANT_ERROR_LIMIT, "this run needs at least " + to_string(chargedInAll) +
                                        " bytes, but the memory limit is " + to_string(memoryLimit));
  mostCharged = std::max(mostCharged, chargedInAll);
}

/// The stride never shrinks, so that a thread's scratch stays in its own core's cache from one launch to the next.
void Executor::reserveScratch(uint64_t bytesPerThread) {
  charge(chargedForScratch, multiply(static_cast<int64_t>(bytesPerThread), pool.size()));
  if (bytesPerThread <= scratchStride)
    return;
  constexpr int64_t kPage = 4096; // Prefetchers stop at the end of a page, so neighbours do not disturb each other.
  const int64_t stride = add(static_cast<int64_t>(bytesPerThread), kPage - 1) / kPage * kPage;
  scratchStride = 0; // In case the allocation fails.
  scratch.reserve(multiply(stride, pool.size()));
  scratchStride = stride;
}

void Executor::stopIfAsked() const {
  if (options.is_cancelled && options.is_cancelled(options.context) != 0)
    throw Error(PLIANT_ERROR_LIMIT, "the run was cancelled");
  if (options.timeout == 0 || std::chrono::duration<double>(Clock::now() - startTime).count() <= options.timeout)
    return;
  std::array<char, 32> seconds = {};
  std::snprintf(seconds.data(), seconds.size(), "%g", options.timeout);
  throw Error(PLIANT_ERROR_LIMIT, "the run was stopped by its timeout of " + std::string(seconds.data()) + " seconds");
}

void Executor::reportFault(const step::Launch &launch, format::KernelStatus status) {
  std::ranges::fill(statuses, format::KernelStatus{});
  const auto *places = launch.source->faults();
  if (!places || status.fault < 1 || status.fault > places->size())
    throw Error(PLIANT_ERROR_INTERNAL, "kernel " + to_string(launch.number) + " reported an unknown fault");
  throw Error(PLIANT_ERROR_INPUT, "index " + to_string(status.index) + " is out of range for an axis of size " +
                                      to_string(status.extent) + " in " + places->Get(status.fault - 1)->str());
}

} // namespace pliant::runtime
