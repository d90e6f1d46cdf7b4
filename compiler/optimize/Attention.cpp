#include "compiler/optimize/Attention.h"

#include "compiler/analysis/Splat.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/Plan.h"
#include "compiler/ir/Source.h"
#include "compiler/optimize/CheckedSizes.h"
#include "compiler/optimize/Simplify.h"
#include "compiler/rewrite/Cleanup.h"

#include "llvm/ADT/SetVector.h"

namespace pliant {
namespace {

using graph::Combiner;
using graph::Function;

/// Walks up from a matmul's left operand. Each step gives null, and passes a null on, where the graph does not match.
class Softmax {
public:
  explicit Softmax(Value weights) {
    weights = withoutReshapes(weights);
    if (Value kept = withoutNans(weights)) {
      zeroNans = true;
      weights = withoutReshapes(kept);
    }
    Value powers = normalized(weights), shifted = operand(powers, Function::Exp, 0);
    Value candidate = operand(shifted, Function::Sub, 0);
    if (candidate && candidate == reduced(perRow(operand(shifted, Function::Sub, 1)), Combiner::Max))
      scores = candidate;
  }

  Value scores;
  bool zeroNans = false;
  llvm::SetVector<Operation *> ops;

private:
  template <typename Op>
  Op take(Value value) {
    Op op = value ? value.getDefiningOp<Op>() : nullptr;
    if (op)
      ops.insert(op);
    return op;
  }

  Value operand(Value value, Function function, unsigned number) {
    return mapOf(value, function) ? take<graph::MapOp>(value).getInputs()[number] : Value();
  }

  Value withoutReshapes(Value value) {
    for (auto reshape = value.getDefiningOp<graph::ReshapeOp>();
         reshape && rankOf(reshape.getInput()) > 0 && shapeOf(reshape.getInput()).back() == shapeOf(value).back();
         reshape = value.getDefiningOp<graph::ReshapeOp>())
      value = take<graph::ReshapeOp>(value).getInput();
    return value;
  }

  /// `x` in `isnan(x) ? 0 : x`.
  Value withoutNans(Value value) {
    Value condition = operand(value, Function::Select, 0);
    if (!condition)
      return {};
    Value whenNumber = operand(value, Function::Select, 1), whenNan = operand(value, Function::Select, 2);
    if (Value flip = operand(condition, Function::Xor, 1);
        flip && splatOf(flip) == mlir::BoolAttr::get(flip.getContext(), true)) {
      condition = operand(condition, Function::Xor, 0);
      std::swap(whenNumber, whenNan);
    }
    bool tests =
        operand(condition, Function::Equal, 0) == whenNumber && operand(condition, Function::Equal, 1) == whenNumber;
    return tests && floatSplatOf(whenNan) == 0.0 ? whenNumber : nullptr;
  }

  Value perRow(Value value) {
    auto broadcast = take<graph::BroadcastOp>(value);
    return broadcast ? broadcast.getInput() : Value();
  }

  Value reduced(Value value, Combiner combiner) {
    auto reduce = take<graph::ReduceOp>(value);
    bool fits = reduce && reduce.getCombiner() == combiner && reduce.getAxes() == ArrayRef<int64_t>{rankOf(value) - 1};
    return fits ? reduce.getInput() : Value();
  }

  /// `x` in `x / sum(x)` or `x * (1 / sum(x))`.
  Value normalized(Value value) {
    if (Value x = operand(value, Function::Div, 0))
      return x == reduced(perRow(operand(value, Function::Div, 1)), Combiner::Sum) ? x : nullptr;
    for (unsigned side : {0, 1}) {
      Value x = operand(value, Function::Mul, side), scale = perRow(operand(value, Function::Mul, 1 - side));
      if (Value one = operand(scale, Function::Div, 0);
          one && floatSplatOf(one) == 1.0 && x == reduced(operand(scale, Function::Div, 1), Combiner::Sum))
        return x;
    }
    return {};
  }
};

void recognize(graph::MatmulOp matmul) {
  Softmax softmax(matmul.getLhs());
  if (!softmax.scores || !elementOf(matmul).isF32())
    return;
  // If anything else needs the weights, they are made anyway.
  SmallVector<Location> nodes;
  for (Operation *op : llvm::reverse(softmax.ops)) {
    if (pinOf(op) != pinOf(matmul))
      return;
    for (mlir::OpOperand &use : op->getUses())
      if (!softmax.ops.contains(use.getOwner()) && &use != &matmul.getLhsMutable())
        return;
    nodes.push_back(op->getLoc());
  }
  nodes.push_back(matmul.getLoc());
  GraphBuilder b(matmul);
  Value scores = b.reshape(softmax.scores, shapeOf(matmul.getLhs()));
  b.setLoc(b.getFusedLoc(nodes));
  matmul.replaceAllUsesWith(b.make<graph::AttentionOp>(elementOf(matmul), shapeOf(matmul), scores, matmul.getRhs(),
                                                       Value(), Value(), Value(), softmax.zeroNans));
}

/// If the mask's length has another name than the keys', the scores have the size that those two broadcast to. The
/// product with the values then requires that to be the keys' own, which can be used from the start.
bool settleKeys(graph::MatmulOp matmul) {
  auto renamed = matmul.getLhs().getDefiningOp<graph::SliceOp>();
  return renamed && Softmax(renamed.getInput()).scores &&
         replaceCheckedSize(matmul->getParentOfType<mlir::func::FuncOp>(), shapeOf(renamed.getInput()).back(),
                            shapeOf(renamed).back());
}

} // namespace

void recognizeAttention(mlir::ModuleOp module) {
  bool hasSettled = false;
  mainOf(module).walk([&](graph::MatmulOp matmul) { hasSettled |= settleKeys(matmul); });
  if (hasSettled)
    simplify(module);
  mainOf(module).walk(recognize);
  removeRedundantOps(mainOf(module));
}

} // namespace pliant
