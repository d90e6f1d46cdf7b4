// Types are chosen from the last call to the first, since a value is best stored as its readers want it. Then each call
// gets a function with those types.
#include "compiler/plan/HalfStorage.h"

#include "compiler/analysis/HalfNodes.h"
#include "compiler/analysis/Outlined.h"
#include "compiler/analysis/Splat.h"
#include "compiler/analysis/Stencils.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/HalfTypes.h"
#include "compiler/ir/Symbols.h"
#include "compiler/ir/TensorRt.h"
#include "compiler/plan/Outline.h"
#include "compiler/plan/Retyping.h"
#include "compiler/plan/RoundingRules.h"
#include "compiler/rewrite/Cleanup.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"

namespace pliant {
namespace {

using mlir::BlockArgument;
using mlir::func::CallOp;
using mlir::func::FuncOp;

/// One call on an accelerator.
struct Kernel {
  /// A copy of its function, which is changed to suit this call alone.
  mlir::OwningOpRef<FuncOp> function;
  /// From that copy to the same ops in the whole model, about which the rules know.
  mlir::IRMapping inModel;
  /// The operands of its products that it reads straight from memory, and the type that each must have there.
  llvm::MapVector<mlir::OpOperand *, Type> factors;
  /// The parameters that it reads in any other way.
  llvm::DenseSet<Value> others;
  /// If it may become a library call, the type of the factors.
  Type library;
  Type result;
};

void findOthers(Value value, Kernel &kernel, llvm::DenseSet<Value> &seen) {
  if (!seen.insert(value).second)
    return;
  if (!value.getDefiningOp()) {
    kernel.others.insert(value);
    return;
  }
  for (mlir::OpOperand &operand : value.getDefiningOp()->getOpOperands())
    if (!kernel.factors.contains(&operand))
      findOthers(operand.get(), kernel, seen);
}

/// The type of 16 bits to which `value` is cast by all that read it. Null if there is none.
Type castOfAllReaders(Value value) {
  auto types = llvm::map_to_vector(value.getUsers(), [](Operation *user) -> Type {
    if (isView(user))
      return castOfAllReaders(user->getResult(0));
    const bool narrows = isa<graph::MapOp>(user) && isHalf(elementOf(user->getResult(0)));
    return narrows ? elementOf(user->getResult(0)) : nullptr;
  });
  return !types.empty() && llvm::all_equal(types) ? types.front() : nullptr;
}

/// Gives a value of the main function another type, under all its shapes.
void relabel(Value value, Type element) {
  value.setType(graph::TensorType::get(element, shapeOf(value)));
  for (Operation *user : value.getUsers())
    if (isa<graph::ReshapeOp>(user))
      relabel(user->getResult(0), element);
}

class Storage {
public:
  explicit Storage(mlir::ModuleOp module)
      : main(mainOf(module)), functions(module), f32(mlir::Float32Type::get(module.getContext())),
        outliner(module, noConstants) {}

  void choose(Precision precision) {
    FuncOp model = inlineCalls();
    rules.emplace(model, constants, precision);
    for (Kernel &kernel : llvm::make_second_range(kernels))
      findFactors(kernel);
    for (auto &[call, kernel] : llvm::reverse(kernels))
      kernel.result = chooseResult(call, kernel);
    for (auto &[call, kernel] : kernels)
      apply(cast<CallOp>(call), kernel);
    functions.erase(model);
    removeRedundantOps(main);
  }

private:
  /// Gives a copy of the main function with the ops of each kernel and each cluster in place of its call.
  FuncOp inlineCalls() {
    mlir::IRMapping copies;
    auto model = cast<FuncOp>(main->clone(copies));
    functions.insert(model);
    model.getBody().walk([&](Operation *op) {
      if (mlir::isPure(op) && !isa<graph::ReshapeOp>(op))
        constants.insert_range(op->getResults());
    });
    main.walk([&](CallOp call) {
      Kernel kernel{.function = functions.lookup<FuncOp>(call.getCallee()).clone()};
      Operation *copy = copies.lookup(call.getOperation());
      kernel.inModel.map(kernel.function->getArguments(), copy->getOperands());
      for (Operation &op : kernel.function->front().without_terminator())
        mlir::OpBuilder(copy).clone(op, kernel.inModel);
      copy->getResult(0).replaceAllUsesWith(kernel.inModel.lookup(returnedBy(kernel.function.get())));
      copy->erase();
      if (deviceOf(kernel.function.get()) != Device::Cpu)
        kernels.try_emplace(call, std::move(kernel));
    });
    model.walk([&](Operation *op) {
      if (isEngineCall(op))
        inlineCluster(op);
    });
    return model;
  }

  void inlineCluster(Operation *call) {
    FuncOp cluster = clusterOf(call);
    mlir::IRMapping copies;
    copies.map(cluster.getArguments(), call->getOperands());
    auto isConstant = [&](Value value) { return constants.contains(value); };
    for (Operation &op : cluster.front().without_terminator())
      if (Operation *copy = mlir::OpBuilder(call).clone(op, copies); llvm::all_of(copy->getOperands(), isConstant))
        constants.insert_range(llvm::make_filter_range(copy->getResults(), dependsOnConstantsAlone));
    for (auto [result, given] : llvm::zip(call->getResults(), cluster.front().getTerminator()->getOperands()))
      result.replaceAllUsesWith(copies.lookup(given));
    call->erase();
  }

  Type orF32(Type half) const { return half ? half : f32; }

  void findFactors(Kernel &kernel) {
    auto require = [&](mlir::OpOperand &operand, Type type) {
      if (type && parameterBehind(operand))
        kernel.factors[&operand] = type;
    };
    auto typeFor = [&](Operation *product) { return rules->forOperands(kernel.inModel.lookup(product)); };
    FuncOp function = kernel.function.get();
    Operation *anchor = findAnchor(function);
    if (auto attention = llvm::dyn_cast_if_present<graph::AttentionOp>(anchor)) {
      // Generated code takes keys from elsewhere as they lie, since a cache would be cast all over again in each step.
      ArrayRef<Dim> scores = shapeOf(attention.getScores());
      const bool isForLibrary = !function.getOps<graph::SpansOp>().empty();
      Type half = isForLibrary || scores.end()[-2] == scores.back() ? typeFor(attention) : nullptr;
      require(attention.getValuesMutable(), half);
      for (graph::MatmulOp inner : function.getOps<graph::MatmulOp>())
        for (mlir::OpOperand &operand : inner->getOpOperands())
          require(operand, typeFor(inner) ? half : nullptr);
    } else if (llvm::isa_and_present<graph::MatmulOp, graph::ConvOp>(anchor) && !isDepthwise(anchor) &&
               elementOf(anchor->getResult(0)).isF32()) {
      const bool areStored = llvm::all_of(anchor->getOpOperands(), parameterBehind);
      if (areStored && deviceOf(function) == Device::Cuda)
        kernel.library = orF32(typeFor(anchor));
      // It takes no kernel to cast a constant, but any other operand is worth one only if both then have 16 bits.
      for (mlir::OpOperand &operand : anchor->getOpOperands())
        if (BlockArgument source = parameterBehind(operand);
            areStored || (source && function.getArgAttr(source.getArgNumber(), kConstantAttr)))
          require(operand, kernel.library ? kernel.library : typeFor(anchor));
    }
    for (graph::GatherOp gather : function.getOps<graph::GatherOp>())
      require(gather.getInputMutable(),
              rules->forTable(cast<graph::GatherOp>(kernel.inModel.lookup(gather.getOperation()))));
    llvm::DenseSet<Value> seen;
    findOthers(returnedBy(function), kernel, seen);
  }

  /// The type that a parameter among the kernel's `others` must have. Null if any will do.
  static Type requiredOf(BlockArgument parameter, Kernel &kernel) {
    const bool areFloats = elementOf(parameter).isF32() && (kernel.result.isF32() || isHalf(kernel.result));
    return kernel.library && areFloats ? kernel.result : nullptr;
  }

  struct Wishes {
    SmallVector<Type> types; ///< One for each way in which the value is read. Null if any will do.
    Type fixed;              ///< Set if no cast can come in between.
  };

  void collectWishes(Value value, Wishes &wishes) {
    for (mlir::OpOperand &use : value.getUses()) {
      auto *reader = kernels.find(use.getOwner());
      if (isa<graph::ReshapeOp>(use.getOwner())) {
        collectWishes(use.getOwner()->getResult(0), wishes);
      } else if (reader == kernels.end()) {
        wishes.fixed = f32;
      } else {
        Kernel &kernel = reader->second;
        BlockArgument parameter = kernel.function->getArgument(use.getOperandNumber());
        for (auto [operand, type] : kernel.factors)
          if (parameterBehind(*operand) == parameter)
            wishes.types.push_back(type);
        if (parameter == overwrittenParameter(kernel.function.get()))
          wishes.fixed = kernel.result;
        else if (Type required = requiredOf(parameter, kernel); kernel.others.contains(parameter))
          wishes.types.push_back(required ? required : castOfAllReaders(parameter));
      }
    }
  }

  Type chooseResult(Operation *call, Kernel &kernel) {
    Value result = kernel.inModel.lookup(returnedBy(kernel.function.get()));
    if (!elementOf(result).isF32())
      return elementOf(result);
    Wishes wishes;
    collectWishes(call->getResult(0), wishes);
    if (wishes.fixed)
      return wishes.fixed;
    if (Operation *anchor = findAnchor(kernel.function.get()); anchor && isSequential(anchor))
      return f32;
    const bool agree = !wishes.types.empty() && wishes.types.front() && llvm::all_equal(wishes.types);
    Type type = agree ? wishes.types.front() : orF32(rules->forStorage(result));
    return kernel.library && (type != kernel.library || !rules->mayRoundTermsOf(result)) ? f32 : type;
  }

  /// The cast goes in the source's own block, so one from outside a loop is made before it.
  Value converted(Value value, Type element, CallOp reader, Device device) {
    if (!element || elementOf(value) == element)
      return value;
    Value source = underlying(value);
    Value &copy = casts[{source, element, static_cast<int>(device)}];
    if (!copy) {
      GraphBuilder b(reader.getLoc(), source.getParentBlock()->findAncestorOpInBlock(*reader));
      copy = b.convert(source, element);
      if (!source.getDefiningOp() || !mlir::isPure(source.getDefiningOp())) {
        setDevice(copy.getDefiningOp(), device);
        CallOp call = outliner.outline(copy.getDefiningOp(), "cast");
        call->setDiscardableAttr(kBoundaryAttr, b.getStringAttr("a product takes it from memory in another type"));
        copy = call.getResult(0);
      }
    }
    return GraphBuilder(reader).reshape(copy, shapeOf(value));
  }

  void apply(CallOp call, Kernel &kernel) {
    FuncOp function = kernel.function.get();
    const Device device = deviceOf(function);
    const SmallVector<Value> given(call.getOperands());
    SmallVector<Value> arguments = given;
    for (BlockArgument parameter : function.getArguments())
      if (Value &argument = arguments[parameter.getArgNumber()]; kernel.others.contains(parameter))
        argument = converted(argument, requiredOf(parameter, kernel), call, device);
    llvm::DenseSet<Value> settled = kernel.others;
    for (auto [operand, type] : kernel.factors) {
      BlockArgument parameter = parameterBehind(*operand);
      const unsigned position = parameter.getArgNumber();
      Value argument = elementOf(parameter).isF32() ? converted(given[position], type, call, device) : given[position];
      if (settled.insert(parameter).second)
        arguments[position] = argument;
      else if (elementOf(argument) != elementOf(arguments[position]))
        arguments.insert(arguments.begin() + separateParameter(*operand).getArgNumber(), argument);
    }

    if (kernel.result != elementOf(returnedBy(function)))
      narrowResult(function, kernel.result);
    for (auto [parameter, argument] : llvm::zip_equal(function.getArguments(), arguments))
      if (isa<graph::TensorType>(argument.getType()) && elementOf(argument) != elementOf(parameter))
        narrowParameter(parameter, elementOf(argument));
    relabel(call.getResult(0), kernel.result);
    call->setOperands(arguments);
    if (onlyCopiesHalves(function)) {
      call.getResult(0).replaceAllUsesWith(GraphBuilder(call).reshape(arguments[0], shapeOf(call.getResult(0))));
      call.erase();
    } else {
      call.setCallee(insertUnique(std::move(kernel.function)).getName());
    }
  }

  /// Calls that shared a function and have come out alike share one again. The first keeps its name.
  FuncOp insertUnique(mlir::OwningOpRef<FuncOp> function) {
    const mlir::StringAttr name = function->getNameAttr();
    SmallVector<FuncOp> &siblings = forms[name];
    for (FuncOp sibling : siblings)
      if (sibling.getFunctionType() == function->getFunctionType() &&
          mlir::OperationEquivalence::isRegionEquivalentTo(&sibling.getBody(), &function->getBody(),
                                                           mlir::OperationEquivalence::IgnoreLocations))
        return sibling;
    const bool isFirst = siblings.empty();
    FuncOp last = isFirst ? functions.lookup<FuncOp>(name) : siblings.back();
    const mlir::Block::iterator place = std::next(last->getIterator());
    if (isFirst)
      functions.erase(last);
    functions.insert(siblings.emplace_back(function.release()), place);
    return siblings.back();
  }

  FuncOp main;
  mlir::SymbolTable functions;
  Type f32;
  llvm::DenseSet<Value> constants, noConstants;
  Outliner outliner;
  std::optional<RoundingRules> rules;
  llvm::MapVector<Operation *, Kernel> kernels;
  llvm::DenseMap<std::tuple<Value, Type, int>, Value> casts;
  llvm::DenseMap<mlir::StringAttr, SmallVector<FuncOp>> forms;
};

} // namespace

void storeInHalves(mlir::ModuleOp module, Precision precision) {
  const bool isAsked = halfFor(mainOf(module), precision) || module->hasAttr(kHalfNodesAttr);
  if (isAsked && functionsOn(module, Device::Cpu).size() < outlinedFunctions(module).size()) {
    Storage(module).choose(precision);
    eraseUncalledFunctions(module);
  }
  module->removeAttr(kHalfNodesAttr);
}

} // namespace pliant
