#include "compiler/optimize/Simplify.h"

#include "compiler/analysis/Splat.h"
#include "compiler/interpret/Interpreter.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"
#include "compiler/rewrite/Cleanup.h"

#include <cmath>

namespace pliant {
namespace {

using graph::Function;

constexpr int64_t kLargestFolded = 256;

/// A splat is always one element, broadcast, so that kernels inline it.
Value shrinkSplat(GraphBuilder &b, Operation *op) {
  Value result = op->getResult(0);
  mlir::Attribute splat = splatOf(result);
  Value source = isa<graph::BroadcastOp>(op) ? op->getOperand(0) : result;
  if (!splat || (denseOf(source) && typeOf(source).getNumElements() == 1))
    return {};
  auto type = mlir::RankedTensorType::get(SmallVector<int64_t>(rankOf(result), 1), elementOf(result));
  return b.broadcast(b.constant(mlir::DenseElementsAttr::get(type, splat)), shapeOf(result));
}

Value foldConstant(GraphBuilder &b, Operation *op) {
  auto size = typeOf(op->getResult(0)).getNumElements().constant();
  auto isKnown = [](Value operand) { return denseOf(operand) || splatOf(operand); };
  // A bad index is no fault in a branch that never runs.
  if (isa<graph::ConstantOp, graph::BroadcastOp, graph::GatherOp, graph::ScatterOp, graph::UnpackOp>(op) || !size ||
      *size > kLargestFolded || !llvm::all_of(op->getOperands(), isKnown) || !symbolsIn(op).empty())
    return {};
  for (Value operand : op->getOperands())
    if (Operation *source = operand.getDefiningOp();
        !symbolsIn(source).empty() || !provablyLessEqual(typeOf(operand).getNumElements(), 16 * kLargestFolded))
      return {};
  return b.constant(evaluateConstant(op->getResult(0)).toAttribute());
}

Value mergeViews(GraphBuilder &b, Operation *op) {
  if (!isView(op))
    return {};
  Value input = op->getOperand(0);
  ArrayRef<Dim> shape = shapeOf(op->getResult(0));
  bool repeats = input.getDefiningOp() && input.getDefiningOp()->getName() == op->getName();
  if (auto transpose = dyn_cast<graph::TransposeOp>(op)) {
    auto isLong = [&](int64_t axis) { return shapeOf(input)[axis] != 1; };
    if (llvm::is_sorted(llvm::filter_to_vector(transpose.getPermutation(), isLong)) && !repeats)
      return b.reshape(input, shape);
    return repeats ? b.transpose(input, transpose.getPermutation()) : nullptr;
  }
  if (auto slice = dyn_cast<graph::SliceOp>(op)) {
    bool whole = llvm::all_of(slice.getStarts(), [](Dim start) { return start == 0; }) &&
                 llvm::all_of(slice.getSteps(), [](Dim step) { return step == 1; }) && shape == shapeOf(input);
    return whole ? input : nullptr;
  }
  if (shape == shapeOf(input))
    return input;
  if (!repeats)
    return {};
  return isa<graph::ReshapeOp>(op) ? b.reshape(input, shape) : b.broadcast(input.getDefiningOp()->getOperand(0), shape);
}

/// Only where the result stays as accurate, and the same for NaNs, infinities and signed zeros.
Value reduceStrength(GraphBuilder &b, Operation *op) {
  auto map = dyn_cast<graph::MapOp>(op);
  if (!map)
    return {};
  Value x = map.getInputs().front();
  std::optional<double> constant = floatSplatOf(map.getInputs().back());
  auto full = [&](double value) { return b.full(elementOf(x), shapeOf(x), value); };
  auto times = [&](Value left, Value right) { return b.map(Function::Mul, {left, right}); };
  int exponent = 0;
  switch (map.getFunction()) {
  case Function::Cast:
    return elementOf(x) == elementOf(map) ? x : nullptr;
  case Function::Mul:
    return constant == 1.0 ? x : floatSplatOf(x) == 1.0 ? map.getInputs().back() : nullptr;
  case Function::Div:
    if (constant && std::frexp(*constant, &exponent) == 0.5 && std::abs(exponent) < 100)
      return times(x, full(1 / *constant));
    return {};
  case Function::Pow:
    if (constant == 1.0 || constant == 2.0 || constant == 3.0)
      return constant == 1.0 ? x : constant == 2.0 ? times(x, x) : times(times(x, x), x);
    return constant == -1.0 ? b.map(Function::Div, {full(1), x}) : nullptr;
  default:
    return {};
  }
}

/// Each rule gives a simpler value for an op's result, or nothing.
bool rewrite(Operation *op) {
  if (op->getNumResults() != 1 || op->use_empty() || !mlir::isPure(op) ||
      !isa<graph::TensorType>(op->getResult(0).getType()))
    return false;
  GraphBuilder b(op);
  for (auto rule : {shrinkSplat, mergeViews, narrowMap, foldConstant, reduceStrength})
    if (Value simpler = rule(b, op)) {
      op->getResult(0).replaceAllUsesWith(simpler);
      return true;
    }
  return false;
}

} // namespace

Value narrowMap(GraphBuilder &b, Operation *op) {
  auto map = dyn_cast<graph::MapOp>(op);
  if (!map)
    return {};
  SmallVector<Value> sources;
  Shape narrow(rankOf(map), 1);
  for (Value input : map.getInputs()) {
    auto broadcast = input.getDefiningOp<graph::BroadcastOp>();
    sources.push_back(broadcast ? broadcast.getInput() : input);
    for (auto [size, own, full] : llvm::zip(narrow, shapeOf(sources.back()), shapeOf(map)))
      if (own != 1)
        size = full;
  }
  if (narrow == shapeOf(map))
    return {};
  for (Value &source : sources)
    source = b.broadcast(source, narrow);
  return b.broadcast(b.make<graph::MapOp>(elementOf(map), narrow, map.getFunction(), sources), shapeOf(map));
}

void simplify(mlir::ModuleOp module) {
  mlir::func::FuncOp main = mainOf(module);
  for (bool changed = true; changed;) {
    removeRedundantOps(main);
    SmallVector<Operation *> ops;
    main.walk([&](Operation *op) { ops.push_back(op); });
    changed = false;
    for (size_t next = 0; next < ops.size(); ++next) {
      Operation *before = ops[next]->getPrevNode();
      if (!rewrite(ops[next]))
        continue;
      changed = true;
      // What the rule made is rewritten at once, so that a long chain needs no sweep for each link.
      Operation *made = before ? before->getNextNode() : &ops[next]->getBlock()->front();
      for (; made != ops[next]; made = made->getNextNode())
        rewrite(made);
    }
  }
}

} // namespace pliant
