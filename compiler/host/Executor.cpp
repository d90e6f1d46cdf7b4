#include "compiler/host/Executor.h"

#include "compiler/host/Registers.h"
#include "compiler/interpret/Interpreter.h"
#include "compiler/ir/Kernels.h"
#include "compiler/support/Error.h"
#include "runtime/format/ElementTypes.h"

#include "llvm/ADT/TypeSwitch.h"

namespace pliant {
namespace {

using Block = std::vector<std::unique_ptr<format::InstructionT>>;

format::ElementType storedType(const std::string &name, graph::TensorType holder) {
  const format::ElementTypeInfo *found = format::findElementType(name);
  if (!found || std::cmp_not_equal(found->size, holder.getElementBytes()))
    throw CompileError("an artifact cannot hold elements of type " + name);
  return found->type;
}

class Translator {
public:
  Translator(mlir::ModuleOp module, std::span<const std::string> entries, format::ArtifactWriter &writer)
      : main(mainOf(module)), functions(module), entries(entries), writer(writer) {}

  format::ModelT run() {
    for (mlir::BlockArgument input : main.getArguments()) {
      model.inputs.push_back(port(main.getArgAttrDict(input.getArgNumber()), input.getType()));
      for (auto [axis, size] : llvm::zip(model.inputs.back()->shape, shapeOf(input)))
        if (!size.constant())
          axis->symbol = inputSymbol(size);
      buffers[input] = model.inputs.back()->buffer;
    }
    for (auto [number, type] : llvm::enumerate(main.getResultTypes()))
      model.outputs.push_back(port(main.getResultAttrDict(number), type));
    model.program = std::make_unique<format::ProgramT>();
    model.program->body = translate(main.front());
    model.program->registers = registers.initialValues();
    model.program->buffer_count = bufferCount;
    model.program->arena_count = arenaCount;
    return std::move(model);
  }

private:
  std::unique_ptr<format::PortT> port(mlir::DictionaryAttr attributes, Type type) {
    mlir::Attribute name = attributes ? attributes.get(kPortNameAttr) : nullptr;
    auto tensor = dyn_cast<graph::TensorType>(type);
    if (!tensor || !llvm::isa_and_present<mlir::StringAttr>(name))
      throw CompileError("each argument and result of @main must be a tensor with a " + kPortNameAttr.str());
    auto port = std::make_unique<format::PortT>();
    port->name = cast<mlir::StringAttr>(name).str();
    port->type = storedType(portElementName(attributes, tensor), tensor);
    port->buffer = bufferCount++;
    for (Dim size : tensor.getShape()) {
      auto &axis = *port->shape.emplace_back(std::make_unique<format::AxisT>());
      axis.size = size.constant().value_or(-1);
      axis.text = size.constant() ? "" : size.str();
    }
    return port;
  }

  int32_t inputSymbol(Dim size) {
    if (!size.isSymbol())
      throw CompileError("the size '" + size.str() + "' of an input must be a number or a bare symbol");
    auto [entry, isNew] = symbolNumbers.try_emplace(size, model.symbols.size());
    if (isNew) {
      auto &symbol = *model.symbols.emplace_back(std::make_unique<format::SymbolT>());
      symbol.name = size.str();
      symbol.reg = registers.define(size);
      symbol.least = size.range().least;
      symbol.most = size.range().most;
    }
    return entry->second;
  }

  /// Whatever no instruction has given a buffer is a reshape of something that has one, or else a constant.
  uint32_t bufferOf(Value value) {
    while (auto reshape = value.getDefiningOp<graph::ReshapeOp>())
      value = reshape.getInput();
    if (auto found = buffers.find(value); found != buffers.end())
      return found->second;
    auto &weight = *model.weights.emplace_back(std::make_unique<format::WeightT>());
    weight.data = std::make_unique<format::Blob>(writer.append(evaluateConstant(value).bytes()));
    return buffers[value] = weight.buffer = bufferCount++;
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
                host::ArenaOp, host::OutputOp, host::CopyOp, host::LaunchOp>([this](auto each) { add(each); });
    flush();
    block = outer;
    return translated;
  }

  void check(Dim condition, std::vector<std::string> text, ArrayRef<Dim> values) {
    append(
        format::CheckT{.condition = registers.of(condition), .text = std::move(text), .values = registers.of(values)});
  }

  void add(graph::CheckOp op) {
    auto text = op.getText().getAsValueRange<mlir::StringAttr>();
    check(op.getCondition()[0], {text.begin(), text.end()}, op.getValues());
  }

  void add(graph::BindOp op) {
    for (auto [element, symbol] : llvm::enumerate(op.getSymbols())) {
      // The algebra takes a symbol's range for granted, so the check is on a stand-in that has none.
      Range range = symbol.range();
      Dim raw = Dim::symbol("bound " + symbol.str(), {});
      append(format::ReadElementT{.result = registers.define(raw),
                                  .buffer = bufferOf(op.getInput()),
                                  .element = static_cast<uint32_t>(element),
                                  .type = storedType(formatElement(elementOf(op.getInput())), typeOf(op.getInput()))});
      if (range != Range())
        check(-abs(min(max(raw, range.least), range.most) - raw),
              {"'" + symbol.str() + "' is ", ", outside its range of " + std::to_string(range.least) + " to " +
                                                 std::to_string(range.most) + ", in " + describeNode(op.getLoc())},
              raw);
      registers.assign(registers.define(symbol), raw);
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
      Store store = stores[result] = {arenaCount++, registers.define(bytesIn(target))};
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
        copy.arena = arenaCount++;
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
    format::AllocateArenaT action{.arena = arenaCount++, .bytes = registers.of(typeOf(op).getBytes())};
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
    buffers[op] = model.outputs.at(op.getNumber())->buffer;
    append(
        format::AllocateOutputT{.output = static_cast<uint32_t>(op.getNumber()), .shape = registers.of(shapeOf(op))});
  }

  void add(host::CopyOp op) {
    append(format::CopyT{.source = bufferOf(op.getSource()),
                         .target = bufferOf(op.getTarget()),
                         .bytes = registers.of(typeOf(op.getTarget()).getBytes())});
  }

  void add(host::LaunchOp op) {
    auto function = functions.lookup<mlir::func::FuncOp>(op.getKernel());
    format::LaunchT launch;
    launch.number = launchCount++;
    launch.result = bufferOf(op.getOutput());
    launch.result_bytes = registers.of(typeOf(op.getOutput()).getBytes());
    for (Operation *site : faultSites(function))
      launch.faults.push_back(describeNode(site->getLoc()));
    for (auto [number, guard] : llvm::enumerate(kernelDims(function, kGuardsAttr))) {
      auto &variant = *launch.variants.emplace_back(std::make_unique<format::VariantT>());
      variant.guard = registers.of(guard);
      variant.entry = std::ranges::find(entries, entryName(function, number)) - entries.begin();
      for (int64_t position : buffersOf(function, number))
        variant.buffers.push_back(bufferOf(op->getOperand(position)));
      variant.symbols = registers.of(kernelDims(function, kSymbolsAttr));
      variant.tasks = registers.of(kernelDims(function, kTasksAttr)[number]);
      variant.cycles = registers.of(kernelDims(function, kCyclesAttr)[number]);
      variant.scratch = registers.of(kernelDims(function, kScratchAttr)[number]);
    }
    append(std::move(launch));
  }

  mlir::func::FuncOp main;
  mlir::SymbolTable functions;
  std::span<const std::string> entries;
  format::ArtifactWriter &writer;

  format::ModelT model;
  Block *block = nullptr;
  Registers registers;
  llvm::DenseMap<Value, uint32_t> buffers;
  llvm::DenseMap<Value, Store> stores;
  std::unordered_map<Dim, int32_t> symbolNumbers;
  uint32_t bufferCount = 0, arenaCount = 0, launchCount = 0;
};

} // namespace

format::ModelT translateToExecutor(mlir::ModuleOp module, std::span<const std::string> entries,
                                   format::ArtifactWriter &writer) {
  return Translator(module, entries, writer).run();
}

} // namespace pliant
