#include "compiler/host/Executor.h"

#include "compiler/analysis/Recurrence.h"
#include "compiler/analysis/SharedKernels.h"
#include "compiler/host/Joint.h"
#include "compiler/host/Registers.h"
#include "compiler/host/Sizes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace pliant {
namespace {

using Block = std::vector<std::unique_ptr<format::InstructionT>>;

class Translator {
public:
  explicit Translator(const HostInterface &interface)
      : interface(interface), main(interface.main), bufferCount(interface.firstWeightBuffer()) {
    for (Dim symbol : interface.symbols)
      registers.define(symbol);
    for (mlir::BlockArgument input : main.getArguments())
      buffers[input] = input.getArgNumber();
    for (Value weight : interface.weights)
      buffers[weight] = bufferCount++;
  }

  format::ProgramT run() {
    format::ProgramT program;
    block = &program.body;
    for (auto [library, name] : llvm::enumerate(targetsOf(interface.module))) {
      target = name;
      launches.clear();
      arenas.clear();
      for (auto [number, entry] : llvm::enumerate(entriesFor(interface.module, target)))
        entryNumbers[entry.getName()] = number;
      format::ForLibraryT part;
      part.number = library;
      registers.scoped([&] { part.body = translate(main.front()); });
      push(std::move(part));
    }
    program.registers = registers.initialValues();
    program.buffer_count = bufferCount;
    program.arena_count = arenas.size();
    program.arena_devices = arenas;
    return program;
  }

  std::vector<LaunchOperands> launches;

private:
  uint32_t bufferOf(Value value) const { return buffers.at(underlying(value)); }

  uint32_t addArena(Value held) {
    arenas.push_back(storedDevice(deviceOf(held)));
    return arenas.size() - 1;
  }

  void push(auto action) {
    block->push_back(std::make_unique<format::InstructionT>());
    block->back()->action.Set(std::move(action));
  }

  void flush() {
    if (auto operations = registers.takePending(); !operations.empty())
      push(format::ComputeT{.operations = std::move(operations)});
  }

  /// The arithmetic that the action's registers need goes ahead of it.
  void append(auto action) {
    flush();
    push(std::move(action));
  }

  Block translate(mlir::Block &ops) {
    Block translated, *outer = std::exchange(block, &translated);
    for (Operation &op : ops)
      llvm::TypeSwitch<Operation *>(&op)
          .Case<graph::CheckOp, graph::BindOp, graph::DrawOp, graph::IfOp, graph::WhileOp, graph::YieldOp,
                host::ArenaOp, host::OutputOp, host::CopyOp, host::LaunchOp, tensorrt::CallOp, tensorrt::CallAllocOp>(
              [this](auto each) { add(each); });
    flush();
    block = outer;
    return translated;
  }

  void check(const SizeCheck &check) {
    append(format::CheckT{
        .condition = registers.of(check.condition), .text = check.text, .values = registers.of(check.values)});
  }

  void add(graph::CheckOp op) { check(checkOf(op)); }

  void add(graph::BindOp op) {
    for (auto [element, symbol] : llvm::enumerate(op.getSymbols())) {
      append(format::ReadElementT{.result = registers.define(unchecked(symbol)),
                                  .buffer = bufferOf(op.getInput()),
                                  .element = static_cast<uint32_t>(element),
                                  .type = storedType(formatElement(elementOf(op.getInput())), typeOf(op.getInput()))});
      if (std::optional<SizeCheck> inRange = rangeCheckOf(op, symbol))
        check(*inRange);
      registers.assign(registers.define(symbol), unchecked(symbol));
    }
  }

  void add(graph::DrawOp op) { append(format::DrawT{.result = registers.define(op.getSymbols()[0])}); }

  void add(graph::IfOp op) {
    format::IfT action;
    action.condition = registers.of(op.getCondition()[0]);
    for (Value result : op.getResults())
      buffers[result] = bufferCount++;
    for (Dim symbol : op.getSymbols())
      registers.define(symbol);
    flush();
    registers.scoped([&] { action.then_block = translate(op.getThenRegion().front()); });
    registers.scoped([&] { action.else_block = translate(op.getElseRegion().front()); });
    push(std::move(action));
  }

  /// Where a loop keeps one of its results.
  struct Store {
    uint32_t arena, used; ///< `used` is the register with the bytes appended so far.
  };

  void add(graph::WhileOp op) {
    for (auto [symbol, start] : llvm::zip(op.getSymbols(), op.getStarts()))
      registers.assign(registers.define(symbol), start);
    for (mlir::OpResult result : op.getResults()) {
      uint32_t target = buffers[result] = bufferCount++, number = result.getResultNumber();
      Store store = stores[result] = {addArena(result), registers.define(bytesIn(target))};
      registers.assign(store.used, 0);
      if (number < op.getInitial().size()) {
        buffers[op.getBody()->getArgument(number)] = target;
        append(format::AliasT{.source = bufferOf(op.getInitial()[number]), .target = target});
      } else {
        append(format::AppendT{
            .arena = store.arena, .source = target, .target = target, .offset = store.used, .bytes = store.used});
      }
    }
    flush();
    format::WhileT action;
    registers.scoped([&] {
      action.condition = registers.of(op.getCondition()[0]);
      action.test = registers.takePending();
      action.body = translate(*op.getBody());
    });
    push(std::move(action));
  }

  static Dim bytesIn(uint32_t buffer) { return Dim::symbol("bytes in " + std::to_string(buffer)); }

  /// A next value may be any of the present ones, so all are read before any is replaced.
  void endTrip(graph::WhileOp loop, graph::YieldOp op) {
    SmallVector<format::SwapT> swaps;
    for (auto [result, value] : llvm::zip(loop.getResults(), op.getValues())) {
      Store store = stores[result];
      Dim bytes = typeOf(value).getBytes();
      uint32_t target = bufferOf(result);
      format::AppendT copy{.arena = store.arena,
                           .source = bufferOf(value),
                           .target = target,
                           .offset = store.used,
                           .bytes = registers.of(bytes)};
      if (result.getResultNumber() >= loop.getInitial().size()) {
        append(copy);
        registers.assign(store.used, bytesIn(target) + bytes);
      } else if (copy.source != target) {
        copy.arena = addArena(result);
        copy.target = bufferCount++;
        append(copy);
        swaps.push_back({.arena = store.arena, .other = copy.arena, .target = target});
      }
    }
    for (const format::SwapT &swap : swaps)
      append(swap);
    registers.assignTogether(loop.getSymbols(), op.getSizes());
  }

  void add(graph::YieldOp op) {
    if (auto loop = dyn_cast<graph::WhileOp>(op->getParentOp()))
      return endTrip(loop, op);
    auto parent = op->getParentOfType<graph::IfOp>();
    for (auto [symbol, size] : llvm::zip(parent.getSymbols(), op.getSizes()))
      registers.assign(registers.of(symbol), size);
    for (auto [result, value] : llvm::zip(parent.getResults(), op.getValues()))
      append(format::AliasT{.source = bufferOf(value), .target = bufferOf(result)});
  }

  void add(host::ArenaOp op) {
    format::AllocateArenaT action{.arena = addArena(op), .bytes = registers.of(typeOf(op).getBytes())};
    std::unordered_map<Dim, uint32_t> byOffset;
    for (Operation *next = op->getNextNode(); auto view = dyn_cast<host::ViewOp>(next); next = next->getNextNode()) {
      auto [entry, isNew] = byOffset.try_emplace(view.getOffset()[0], bufferCount);
      if (isNew)
        action.views.emplace_back(bufferCount++, registers.of(entry->first));
      buffers[view] = entry->second;
    }
    append(std::move(action));
  }

  void add(host::OutputOp op) {
    buffers[op] = main.getNumArguments() + op.getNumber();
    append(format::AllocateOutputT{.output = static_cast<uint32_t>(op.getNumber()),
                                   .shape = registers.of(reportedShape(op))});
  }

  void add(host::CopyOp op) {
    append(format::CopyT{.source = bufferOf(op.getSource()),
                         .target = bufferOf(op.getTarget()),
                         .bytes = registers.of(typeOf(op.getTarget()).getBytes()),
                         .from = storedDevice(deviceOf(op.getSource())),
                         .to = storedDevice(deviceOf(op.getTarget()))});
  }

  format::CallEngineT callOf(Operation *op) {
    format::CallEngineT call{.engine = interface.engines.at(clusterOf(op)), .sizes = registers.of(sizesFor(op))};
    for (Value operand : op->getOperands())
      call.buffers.push_back(bufferOf(operand));
    return call;
  }

  void add(tensorrt::CallOp op) { append(callOf(op)); }

  void add(tensorrt::CallAllocOp op) {
    format::CallEngineT call = callOf(op);
    call.first_arena = static_cast<int32_t>(arenas.size());
    for (Value result : op.getResults()) {
      addArena(result);
      call.results.push_back(buffers[result] = bufferCount++);
    }
    append(std::move(call));
  }

  void add(host::LaunchOp op) {
    auto function = interface.functions.lookup<mlir::func::FuncOp>(op.getKernel());
    format::LaunchT launch;
    launch.number = launches.size();
    auto sizeAt = [&](Dim dim) { return atLaunch(op, function, dim); };
    launches.push_back({function, {}, registers.of(llvm::map_to_vector(symbolsTakenBy(function), sizeAt))});
    for (Value operand : op->getOperands())
      launches.back().buffers.push_back(buffers.lookup_or(underlying(operand), UINT32_MAX));
    launch.on_device = deviceOf(function) != Device::Cpu;
    launch.result = bufferOf(op.getOutput());
    launch.result_bytes = registers.of(typeOf(op.getOutput()).getBytes());
    llvm::append_range(launch.faults, faultsAt(op, function));
    launch.variants = variantsOf(op, function, sizeAt);
    if (std::optional<JointLaunch> joint = hasState ? JointLaunch::find(op, function) : std::nullopt)
      launch.joint = translate(*joint, op, function);
    append(std::move(launch));
  }

  /// `sizeOf` gives the value of a symbol of the function, or of a formula of those.
  std::vector<std::unique_ptr<format::VariantT>> variantsOf(host::LaunchOp op, mlir::func::FuncOp function,
                                                            llvm::function_ref<Dim(Dim)> sizeOf) {
    std::vector<std::unique_ptr<format::VariantT>> variants;
    for (const Launchable &launchable : launchablesOf(function, target)) {
      auto &variant = *variants.emplace_back(std::make_unique<format::VariantT>());
      variant.guard = registers.of(sizeOf(launchable.guard));
      variant.entry = deviceOf(function) != Device::Cpu ? interface.deviceKernels.at(launchable.entry)
                                                        : entryNumbers.lookup_or(launchable.entry, UINT32_MAX);
      for (int64_t position : launchable.buffers)
        variant.buffers.push_back(bufferOf(op->getOperand(position)));
      variant.symbols = registers.of(llvm::map_to_vector(launchable.sizes, sizeOf));
      variant.tasks = registers.of(sizeOf(launchable.tasks));
      variant.cycles = registers.of(sizeOf(launchable.cycles));
      variant.scratch = registers.of(sizeOf(launchable.scratch));
    }
    return variants;
  }

  std::unique_ptr<format::JointT> translate(const JointLaunch &joint, host::LaunchOp op, mlir::func::FuncOp function) {
    auto stored = std::make_unique<format::JointT>();
    stored->rows = registers.of(joint.rows);
    stored->most = joint.most;
    for (auto [value, bytes] : joint.buffers)
      stored->buffers.emplace_back(bufferOf(value), bytes);
    flush();
    registers.scoped([&] {
      stored->total = registers.define(JointLaunch::total());
      stored->variants = variantsOf(op, function, [&](Dim dim) { return joint.forAll(dim); });
      stored->operations = registers.takePending();
    });
    return stored;
  }

  const HostInterface &interface;
  mlir::func::FuncOp main;
  const bool hasState = !interface.describePorts().states.empty();
  StringRef target;

  Block *block = nullptr;
  Registers registers;
  llvm::DenseMap<Value, uint32_t> buffers;
  llvm::DenseMap<Value, Store> stores;
  llvm::DenseMap<StringRef, uint32_t> entryNumbers;
  std::vector<format::Device> arenas;
  uint32_t bufferCount;
};

} // namespace

format::ProgramT translateToExecutor(const HostInterface &interface) { return Translator(interface).run(); }

std::vector<LaunchOperands> operandsOfLaunches(const HostInterface &interface) {
  Translator translator(interface);
  translator.run();
  return std::move(translator.launches);
}

} // namespace pliant
