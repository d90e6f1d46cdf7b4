#include "compiler/engine/Outline.h"

#include "compiler/analysis/ShapeArithmetic.h"
#include "compiler/engine/Halves.h"
#include "compiler/engine/IndexChecks.h"
#include "compiler/engine/Profile.h"
#include "compiler/engine/Supported.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"
#include "compiler/rewrite/Cleanup.h"
#include "compiler/support/Error.h"
#include "compiler/support/UniqueName.h"

#include "mlir/IR/IRMapping.h"

namespace pliant {
namespace {

using mlir::func::FuncOp;

std::optional<MemorySpace> spaceIn(mlir::Attribute attribute) {
  auto space = llvm::dyn_cast_if_present<plan::MemorySpaceAttr>(attribute);
  return space ? std::optional(space.getValue()) : std::nullopt;
}

void reconcileHostMarks(FuncOp function) {
  for (mlir::BlockArgument argument : function.getArguments()) {
    unsigned position = argument.getArgNumber();
    if (!function.getArgAttr(position, kHostTensorAttr))
      continue;
    if (MemorySpace space = spaceIn(function.getArgAttr(position, kMemorySpaceAttr)).value_or(MemorySpace::Host);
        space != MemorySpace::Host)
      throw CompileError("argument " + std::to_string(position) + " ('" + sourceNameOf(argument) + "') of @" +
                         function.getName().str() + " is marked " + kHostTensorAttr.str() + ", but its " +
                         kMemorySpaceAttr.str() + " is " + nameOf(space).str());
    function.setArgAttr(position, kMemorySpaceAttr,
                        plan::MemorySpaceAttr::get(function.getContext(), MemorySpace::Host));
  }
}

/// Outlines the clusters of one function.
class Outliner {
public:
  Outliner(FuncOp host, mlir::SymbolTable &engines, Engine engine, const CompileOptions &options, bool alwaysAllocates)
      : host(host), engines(engines), shapes(options.get<ShapeOptions>()),
        precision(options.get<DeviceOptions>().precision), engine(engine), needsBounds(engine == Engine::TensorRt),
        alwaysAllocates(alwaysAllocates), profile(host) {}

  void run() {
    reconcileHostMarks(host);
    llvm::DenseSet<Operation *> arithmetic;
    auto isFree = [&](Operation *op) {
      return !pinOf(op) && !arithmetic.contains(op) &&
             (!needsBounds || llvm::all_of(symbolsIn(op), [&](Dim symbol) { return profile.canBound(symbol); }));
    };
    auto takes = [&](Operation *op) { return suitsEngines(op) && isFree(op); };
    // An engine has no use for key ranges, and finds the mask in the scores.
    host.walk([&](graph::AttentionOp attention) {
      if (takes(attention))
        attention->setOperands({attention.getScores(), attention.getValues()});
    });
    arithmetic = findShapeArithmetic(host);
    spellRoundingsAsCasts(host, [&](Operation *op) { return isFree(op) && hasEnginesRank(op->getResult(0)); });
    removeRedundantOps(host);
    halves = findOpsInHalves(host, precision);
    arithmetic = findShapeArithmetic(host);
    SmallVector<mlir::Block *> blocks;
    host.walk([&](mlir::Block *block) { blocks.push_back(block); });
    for (mlir::Block *block : blocks) {
      typical.emplace(*block, shapes);
      for (Cluster &cluster : formClusters(*block, takes)) {
        addIndexChecks(cluster, indexCount);
        outline(cluster);
      }
    }
    removeRedundantOps(host);
  }

private:
  struct Input {
    Value value;
    Shape decides; ///< The symbols that the engine binds to its elements.
    std::string name;
  };

  /// An argument's own attributes, or those of the op that computes a value.
  mlir::DictionaryAttr attributesOf(Value value) const {
    if (Operation *op = value.getDefiningOp())
      return op->getDiscardableAttrDictionary();
    auto argument = cast<mlir::BlockArgument>(value);
    FuncOp function = host;
    mlir::DictionaryAttr given =
        argument.getOwner() == &function.front() ? function.getArgAttrDict(argument.getArgNumber()) : nullptr;
    return given ? given : mlir::DictionaryAttr::get(value.getContext());
  }

  /// The caller's own integers, if they are what defines the symbol and the engine can read them.
  graph::BindOp bindOfArgument(Dim symbol) {
    for (graph::BindOp bind : host.getOps<graph::BindOp>()) {
      Type element = elementOf(bind.getInput());
      if (llvm::is_contained(bind.getSymbols(), symbol) && isa<mlir::BlockArgument>(bind.getInput()) &&
          (element.isSignlessInteger(64) || element.isSignlessInteger(32)) &&
          spaceIn(attributesOf(bind.getInput()).get(kMemorySpaceAttr)).value_or(MemorySpace::Host) == MemorySpace::Host)
        return bind;
    }
    return nullptr;
  }

  SmallVector<Input> inputsOf(const Cluster &cluster, GraphBuilder &b) {
    llvm::MapVector<Value, Input> inputs;
    Shape defined;
    for (Operation *op : cluster.ops) {
      llvm::append_range(defined, symbolsDefinedBy(op));
      for (Value operand : op->getOperands())
        if (!cluster.ops.contains(operand.getDefiningOp()) && !inputs.contains(operand)) {
          inputs[operand] = {operand, {}, names.contains(operand) ? names[operand] : sourceNameOf(operand)};
          llvm::append_range(defined, shapeOf(operand));
        }
    }
    for (Operation *op : cluster.ops)
      for (Dim symbol : symbolsIn(op)) {
        if (llvm::is_contained(defined, symbol))
          continue;
        graph::BindOp bind = bindOfArgument(symbol);
        Value holder = bind ? bind.getInput() : b.dims(b.getI64Type(), 1, symbol);
        inputs[holder] = {holder, bind ? Shape(bind.getSymbols()) : Shape{symbol},
                          bind ? sourceNameOf(holder) : symbol.str()};
        llvm::append_range(defined, inputs[holder].decides);
      }
    return llvm::to_vector(llvm::make_second_range(inputs));
  }

  mlir::DictionaryAttr describe(const Input &input, const std::string &name) {
    mlir::Builder b(host);
    mlir::NamedAttrList attributes;
    for (mlir::NamedAttribute each : attributesOf(input.value))
      if (llvm::is_contained<StringRef>({kMemorySpaceAttr, kShapeBoundsAttr, kValueBoundsAttr}, each.getName()))
        attributes.push_back(each);
    MemorySpace space = spaceIn(attributes.get(kMemorySpaceAttr))
                            .value_or(input.decides.empty() ? MemorySpace::Device : MemorySpace::Host);
    attributes.set(kMemorySpaceAttr, b.getAttr<plan::MemorySpaceAttr>(space));
    attributes.set(kPortNameAttr, b.getStringAttr(name));
    if (space == MemorySpace::Host)
      attributes.set(kHostTensorAttr, b.getUnitAttr());
    auto bound = [&](StringRef attribute, ArrayRef<Dim> dims) {
      if (attributes.get(attribute))
        return;
      if (needsBounds)
        profile.requireBounds(dims);
      if (mlir::Attribute bounds = profile.boundsOf(dims, *typical))
        attributes.set(attribute, bounds);
    };
    if (!input.decides.empty())
      bound(kValueBoundsAttr, input.decides);
    else if (!typeOf(input.value).getStaticShape())
      bound(kShapeBoundsAttr, shapeOf(input.value));
    return attributes.getDictionary(b.getContext());
  }

  static Location locationOf(const Cluster &cluster) {
    SmallVector<Location> nodes;
    for (Operation *op : cluster.ops)
      if (!isa<graph::ConstantOp>(op))
        nodes.push_back(op->getLoc());
    return mlir::FusedLoc::get(nodes.front().getContext(), nodes);
  }

  /// Whether something that stays on the host reads `op`'s result, itself or through what the cluster has only copied.
  static bool isReadOutside(Operation *op, const Cluster &cluster, const llvm::DenseSet<Operation *> &owned) {
    return llvm::any_of(op->getUsers(), [&](Operation *user) {
      return !owned.contains(user) &&
             (!cluster.ops.contains(user) || !mlir::isPure(user) || isReadOutside(user, cluster, owned));
    });
  }

  void outline(const Cluster &cluster) {
    llvm::DenseSet<Operation *> owned(cluster.owned.begin(), cluster.owned.end());
    SmallVector<Value> results;
    for (Operation *op : cluster.owned)
      if (isReadOutside(op, cluster, owned))
        results.push_back(op->getResult(0));
    auto moved = llvm::filter_to_vector(cluster.ops, [&](Operation *op) {
      return owned.contains(op) || (mlir::isPure(op) && !isReadOutside(op, cluster, owned));
    });
    if (!results.empty())
      replaceByCall(cluster, results);
    for (Operation *op : moved)
      op->dropAllReferences();
    for (Operation *op : moved) {
      halves.erase(op);
      op->erase();
    }
  }

  /// That of its first product with 16 bits, or else of such a table. ONNX Runtime has no products in bf16.
  Type halfFor(const Cluster &cluster) const {
    auto firstOf = [&](auto isOfKind) {
      const auto found =
          llvm::find_if(cluster.owned, [&](Operation *op) { return isOfKind(op) && halves.contains(op); });
      return found == cluster.owned.end() ? Type() : halves.lookup(*found);
    };
    Type half = firstOf(llvm::IsaPred<graph::MatmulOp, graph::ConvOp, graph::AttentionOp>);
    half = half ? half : firstOf(llvm::IsaPred<graph::GatherOp>);
    return half && precision != Precision::Int4 && (half.isF16() || engine == Engine::TensorRt) ? half : nullptr;
  }

  void replaceByCall(const Cluster &cluster, ArrayRef<Value> results) {
    GraphBuilder caller(mlir::UnknownLoc::get(host.getContext()), cluster.next);
    SmallVector<Input> inputs = inputsOf(cluster, caller);
    auto arguments = llvm::map_to_vector(inputs, [](const Input &input) { return input.value; });
    caller.setLoc(locationOf(cluster));

    size_t number = clusterCount();
    auto function = FuncOp::create(
        caller.getLoc(), number == 0 ? "tensorrt_cluster" : "tensorrt_cluster_" + std::to_string(number),
        caller.getFunctionType(mlir::ValueRange(arguments).getTypes(), mlir::ValueRange(results).getTypes()));
    engines.insert(function);
    auto body = mlir::ImplicitLocOpBuilder::atBlockEnd(caller.getUnknownLoc(), function.addEntryBlock());
    mlir::IRMapping mapping;
    llvm::StringMap<int> portNames;
    for (auto [input, argument] : llvm::zip(inputs, function.getArguments())) {
      function.setArgAttrs(argument.getArgNumber(), describe(input, uniqueName(portNames, input.name)));
      mapping.map(input.value, argument);
      if (!input.decides.empty())
        graph::BindOp::create(body, argument, ArrayRef(input.decides));
    }
    Type half = halfFor(cluster);
    for (Operation *op : cluster.ops)
      if (Operation *copy = body.clone(*op, mapping); half && halves.lookup(op) == half)
        copy->setAttr(kInHalvesAttr, body.getUnitAttr());
    if (half || precision == Precision::Int4)
      function->setAttr(kEnginePrecisionAttr, body.getStringAttr(!half ? "int4" : half.isF16() ? "f16" : "bf16"));
    if (half && precision == Precision::F32)
      function->setAttr(kOwnPrecisionAttr, body.getUnitAttr());
    mlir::func::ReturnOp::create(body,
                                 llvm::map_to_vector(results, [&](Value result) { return mapping.lookup(result); }));

    auto callee =
        mlir::SymbolRefAttr::get(mlir::SymbolTable::getSymbolName(engines.getOp()), mlir::SymbolRefAttr::get(function));
    Operation *call = nullptr;
    if (alwaysAllocates || llvm::any_of(cluster.ops, llvm::IsaPred<graph::BindOp>))
      call = tensorrt::CallAllocOp::create(caller, function.getResultTypes(), callee, arguments);
    else
      call = tensorrt::CallOp::create(caller, function.getResultTypes(), callee, arguments, mlir::ValueRange());
    for (auto [result, replacement] : llvm::zip(results, call->getResults())) {
      bool isOfIndices = isa<graph::BindOp>(cluster.next) && result == results.back() &&
                         cluster.next->getOperand(0) == result && isa<graph::ConcatOp>(result.getDefiningOp());
      names[replacement] = uniqueName(portNames, isOfIndices ? "extreme_indices" : sourceNameOf(result));
      function.setResultAttr(replacement.getResultNumber(), kPortNameAttr, caller.getStringAttr(names[replacement]));
    }
    for (auto [result, replacement] : llvm::zip(results, call->getResults()))
      Value(result).replaceAllUsesWith(replacement);
  }

  size_t clusterCount() const { return engines.getOp()->getRegion(0).front().getOperations().size(); }

  FuncOp host;
  mlir::SymbolTable &engines;
  const ShapeOptions &shapes;
  const Precision precision;
  const Engine engine;
  const bool needsBounds, alwaysAllocates;
  Profile profile;
  std::optional<TypicalSizes> typical;      ///< Of the block at hand.
  llvm::DenseMap<Value, std::string> names; ///< Of the results of calls.
  llvm::DenseMap<Operation *, Type> halves;
  int64_t indexCount = 0;
};

} // namespace

void outlineEngines(mlir::ModuleOp module, Engine engine, const CompileOptions &options, bool alwaysAllocates) {
  if (engine == Engine::None)
    return;
  if (module.lookupSymbol(kEnginesModule))
    throw CompileError("the IR has been clustered already: it has @" + kEnginesModule.str());
  auto b = mlir::ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  auto engines = tensorrt::ModuleOp::create(b, kEnginesModule, printValue(engine));
  engines.getBodyRegion().emplaceBlock();
  mlir::SymbolTable clusters(engines);
  for (FuncOp function : module.getOps<FuncOp>())
    if (!function.isExternal())
      Outliner(function, clusters, engine, options, alwaysAllocates).run();
  if (engines.getBody()->empty())
    engines.erase();
}

} // namespace pliant
