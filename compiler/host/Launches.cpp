#include "compiler/host/Launches.h"

#include "compiler/analysis/Recurrence.h"
#include "compiler/analysis/SharedKernels.h"
#include "compiler/host/BodyWriter.h"
#include "compiler/support/CText.h"

#include "llvm/ADT/StringSet.h"

namespace pliant {
namespace {

using mlir::func::FuncOp;
using Kind = NativeBuilder::Kind;
using Parameters = SmallVector<NativeBuilder::Parameter>;

constexpr size_t kLongestStretch = 64, kLongestUndividedProgram = 256, kLongestComment = 100;
/// The position of a function's first symbol among its parameters.
constexpr size_t kFirstSymbol = 2;

Parameters parametersFor(NativeBuilder::Parameter second, ArrayRef<Dim> symbols) {
  Parameters parameters{{Kind::Host, "host"}, std::move(second)};
  for (auto [number, symbol] : llvm::enumerate(symbols))
    parameters.push_back({Kind::Integer, "n" + std::to_string(number) + "_" + cWord(symbol.str()).substr(0, 24)});
  return parameters;
}

/// Its function takes the operands that any variant reads, and last the result.
class KernelWriter : BodyWriter {
public:
  KernelWriter(NativeBuilder &builder, const HostInterface &interface, host::LaunchOp op, const NativeNames &names)
      : BodyWriter(builder), interface(interface), function(interface.functions.lookup<FuncOp>(op.getKernel())),
        faults(faultsAt(op, function)), names(names) {}

  Launches::Function<int64_t> write(size_t number) {
    SmallVector<Launchable> variants = launchablesOf(function, names.target);
    int64_t result = countTensorParameters(function);
    std::set<int64_t> used{result};
    for (const Launchable &variant : variants)
      used.insert(variant.buffers.begin(), variant.buffers.end());
    own = {"launch" + std::to_string(number) + "_" + cWord(function.getName()), symbolsTakenBy(function),
           llvm::to_vector(used)};

    Parameters parameters = parametersFor({Kind::Integer, "launch"}, own.symbols);
    for (auto [index, symbol] : llvm::enumerate(own.symbols))
      define(symbol, [this, position = kFirstSymbol + index] { return b.parameter(position); });
    for (int64_t position : own.buffers)
      parameters.push_back({Kind::Buffer, position == result ? "result" : "in" + std::to_string(position)});
    b.function(own.name, parameters, /*isPublic=*/false, [&] {
      choose(variants);
      Dim bytes = cast<graph::TensorType>(function.getResultTypes()[0]).getBytes();
      call("pliant_observe", std::nullopt, {b.parameter(1), operand(result), size(bytes)});
    });
    return own;
  }

private:
  Value operand(int64_t position) {
    return b.parameter(kFirstSymbol + own.symbols.size() + (llvm::find(own.buffers, position) - own.buffers.begin()));
  }

  void choose(ArrayRef<Launchable> left) {
    if (left.size() == 1)
      return launch(left[0]);
    branch(Test::NotNegative, left[0].guard, [&] { launch(left[0]); }, [&] { choose(left.drop_front()); });
  }

  void launch(const Launchable &variant) {
    SmallVector<Value> counts = each({variant.tasks, variant.cycles, variant.scratch});
    auto buffers = llvm::map_to_vector(variant.buffers, [&](int64_t position) { return operand(position); });
    if (deviceOf(function) != Device::Cpu) {
      SmallVector<Value> sizes = each(variant.sizes);
      call("pliant_launch_on_device", std::nullopt,
           {b.parameter(1), b.integer(interface.deviceKernels.at(variant.entry)), b.list(Kind::Buffer, buffers),
            b.list(Kind::Integer, sizes), counts[0], counts[2]});
      return;
    }
    call("pliant_launch", std::nullopt,
         {b.parameter(1), b.kernel(names.kernel(variant.entry)), b.list(Kind::Buffer, buffers),
          b.list(Kind::Integer, each(own.symbols)), counts[0], counts[1], counts[2], texts(faults)});
  }

  const HostInterface &interface;
  FuncOp function;
  SmallVector<std::string> faults;
  const NativeNames &names;
  Launches::Function<int64_t> own;
};

} // namespace

Launches::Launches(NativeBuilder &builder, const HostInterface &interface, const NativeNames &names)
    : b(builder), interface(interface) {
  for (auto [number, weight] : llvm::enumerate(interface.weights))
    weightNumbers[weight] = number;
  FuncOp main = interface.main;
  llvm::StringSet<> declared;
  main.walk([&](host::LaunchOp op) {
    numbers.try_emplace(op, numbers.size());
    if (auto function = interface.functions.lookup<FuncOp>(op.getKernel()); deviceOf(function) == Device::Cpu)
      for (const Launchable &variant : launchablesOf(function, names.target))
        if (declared.insert(variant.entry).second)
          b.declareKernel(names.kernel(variant.entry));
    if (!kernels.contains(keyOf(op)))
      kernels.try_emplace(keyOf(op), KernelWriter(b, interface, op, names).write(kernels.size()));
  });
  if (count() > kLongestUndividedProgram)
    writeStretches(main.front());
}

Launches::Key Launches::keyOf(host::LaunchOp op) { return {op.getKernelAttr(), op->getAttr(kFaultsAttr)}; }

Shape Launches::sizesOf(host::LaunchOp op) const {
  auto function = interface.functions.lookup<FuncOp>(op.getKernel());
  return llvm::map_to_vector(kernels.at(keyOf(op)).symbols, [&](Dim symbol) { return atLaunch(op, function, symbol); });
}

void Launches::writeStretches(mlir::Block &block) {
  SmallVector<host::LaunchOp> ops;
  for (Operation &op : block) {
    if (auto launch = dyn_cast<host::LaunchOp>(op))
      ops.push_back(launch);
    else if (mlir::isPure(&op) && !op.hasTrait<mlir::OpTrait::IsTerminator>())
      continue;
    if (!isa<host::LaunchOp>(op) || ops.size() == kLongestStretch)
      writeStretch(std::exchange(ops, {}));
    for (mlir::Region &region : op.getRegions())
      writeStretches(region.front());
  }
}

Value Launches::placeOf(Value tensor) {
  Value value = underlying(tensor);
  auto view = value.getDefiningOp<host::ViewOp>();
  return view ? viewsByOffset.try_emplace({view.getArena(), view.getOffset()[0].opaque()}, value).first->second : value;
}

void Launches::writeStretch(ArrayRef<host::LaunchOp> ops) {
  if (ops.size() < 2)
    return;
  Function<Value> own{"stretch" + std::to_string(stretchCount++)};
  for (host::LaunchOp op : ops) {
    const Function<int64_t> &kernel = kernels.at(keyOf(op));
    for (Dim size : sizesOf(op))
      if (!size.constant() && !llvm::is_contained(own.symbols, size))
        own.symbols.push_back(size);
    for (int64_t position : kernel.buffers)
      if (Value place = placeOf(op->getOperand(position));
          !weightNumbers.contains(place) && !llvm::is_contained(own.buffers, place))
        own.buffers.push_back(place);
    stretches[op] = {};
  }

  Parameters parameters = parametersFor({Kind::Buffers, "weights"}, own.symbols);
  size_t firstBuffer = parameters.size();
  for (size_t number = 0; number < own.buffers.size(); ++number)
    parameters.push_back({Kind::Buffer, "buffer" + std::to_string(number)});
  auto size = [&](Dim symbol) {
    return b.parameter(kFirstSymbol + (llvm::find(own.symbols, symbol) - own.symbols.begin()));
  };
  auto buffer = [&](Value tensor) {
    auto weight = weightNumbers.find(underlying(tensor));
    return weight != weightNumbers.end()
               ? b.element(1, weight->second)
               : b.parameter(firstBuffer + (llvm::find(own.buffers, placeOf(tensor)) - own.buffers.begin()));
  };
  b.function(own.name, parameters, /*isPublic=*/false, [&] {
    for (host::LaunchOp op : ops)
      callKernel(op, {size, buffer});
  });
  stretches[ops.front()] = std::move(own);
}

void Launches::callKernel(host::LaunchOp op, const Scope &scope) {
  const Function<int64_t> &kernel = kernels.at(keyOf(op));
  std::string nodes = llvm::join(nodeNames(op.getLoc()), ", ");
  b.comment(cString(nodes.size() > kLongestComment ? nodes.substr(0, kLongestComment) + "..." : nodes));
  SmallVector<Value> arguments{b.parameter(0), b.integer(numbers.at(op))};
  for (Dim size : sizesOf(op))
    arguments.push_back(size.constant() ? b.integer(*size.constant()) : scope.size(size));
  for (int64_t position : kernel.buffers)
    arguments.push_back(scope.buffer(op->getOperand(position)));
  b.call(kernel.name, std::nullopt, arguments);
}

void Launches::call(host::LaunchOp op, const Scope &scope) {
  auto found = stretches.find(op);
  if (found == stretches.end())
    return callKernel(op, scope);
  const Function<Value> &stretch = found->second;
  if (stretch.name.empty())
    return;
  SmallVector<Value> arguments{b.parameter(0), scope.weights()};
  for (Dim symbol : stretch.symbols)
    arguments.push_back(scope.size(symbol));
  for (Value tensor : stretch.buffers)
    arguments.push_back(scope.buffer(tensor));
  b.call(stretch.name, std::nullopt, arguments);
}

} // namespace pliant
