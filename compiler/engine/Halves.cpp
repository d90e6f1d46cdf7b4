#include "compiler/engine/Halves.h"

#include "compiler/analysis/Splat.h"
#include "compiler/analysis/Stencils.h"
#include "compiler/analysis/Strides.h"
#include "compiler/interpret/Elements.h"
#include "compiler/interpret/Interpreter.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/Symbols.h"
#include "compiler/plan/RoundingRules.h"
#include "compiler/rewrite/Encodings.h"
#include "compiler/rewrite/Stored.h"

#include <cmath>

namespace pliant {
namespace {

using graph::Function;
using mlir::func::FuncOp;

/// TensorRT makes one kernel of a convolution and the bias, residual and activation after it only if they have one
/// type.
bool mayFollowConvolution(Operation *op) {
  if (auto map = dyn_cast<graph::MapOp>(op))
    return llvm::is_contained({Function::Add, Function::Min, Function::Max}, map.getFunction());
  if (auto window = dyn_cast<graph::WindowOp>(op))
    return window.getCombiner() == graph::Combiner::Max;
  return isa<graph::ConcatOp, graph::PadOp>(op);
}

Type halfOf(Operation *op, RoundingRules &rules) {
  if (auto gather = dyn_cast<graph::GatherOp>(op))
    return rules.forTable(gather);
  if (isa<graph::MatmulOp, graph::AttentionOp>(op))
    return rules.forOperands(op);
  // ONNX gives a convolution's result the type of its operands. A depthwise one in f32 would stand between two casts.
  if (isa<graph::ConvOp>(op))
    return rules.forOperands(op) || isDepthwise(op) ? rules.forStorage(op->getResult(0)) : nullptr;
  return mayFollowConvolution(op) ? rules.forStorage(op->getResult(0)) : nullptr;
}

/// By how many bits to scale weights down so that all are under 1/4. Their sums then seldom exceed the other operand.
/// Nothing if a few outliers would then push the others, or their sums, down among the subnormals.
std::optional<int> shiftFor(Value weights) {
  constexpr int kLeastTypicalExponent = -11;
  std::vector<double> sizes = interpreter::readAll<double>(evaluateConstant(weights));
  std::erase_if(sizes, [](double each) { return !std::isnormal(each); });
  if (sizes.empty())
    return 0;
  for (double &each : sizes)
    each = std::abs(each);
  const auto median = sizes.begin() + std::ssize(sizes) / 2;
  std::ranges::nth_element(sizes, median);
  const int shift = std::max(std::ilogb(std::ranges::max(sizes)) + 3, 0);
  return shift == 0 || std::ilogb(*median) - shift >= kLeastTypicalExponent ? std::optional(shift) : std::nullopt;
}

/// A product's only reader, behind views, where that makes it smaller. Only the reader's result need fit f16.
struct Shrinking {
  static std::optional<Shrinking> after(Value product) {
    Operation *reader = onlyReaderOf(product);
    if (isView(reader))
      return after(reader->getResult(0));
    const auto scaled =
        llvm::isa_and_present<graph::MapOp>(reader) ? scaledOperandOf(reader->getResult(0)) : std::nullopt;
    if (!scaled || scaled->second == 0 || std::abs(scaled->second) >= 1)
      return std::nullopt;
    return Shrinking{reader, scaled->first, scaled->second};
  }

  Operation *op;
  Value operand;
  double factor;
};

bool givesScores(Operation *op) {
  if (!op->hasOneUse())
    return false;
  mlir::OpOperand &use = *op->use_begin();
  Operation *user = use.getOwner();
  return isa<graph::AttentionOp>(user) ? use.getOperandNumber() == 0
                                       : (isView(user) || isa<graph::MapOp>(user)) && givesScores(user);
}

class Narrower {
public:
  explicit Narrower(Type half) : half(half) {}

  void visit(Operation *op) {
    if (auto matmul = dyn_cast<graph::MatmulOp>(op)) {
      multiply(matmul);
    } else if (isa<graph::AttentionOp>(op)) {
      narrow(op->getOpOperand(1));
    } else if (isa<graph::GatherOp>(op)) {
      narrow(op->getOpOperand(0));
      widenResult(op);
    } else if (isa<graph::ConvOp>(op) || followsConvolution(op)) {
      narrow(op->getOpOperands());
      convolved.insert(widenResult(op));
    }
  }

private:
  /// TensorRT multiplies in f16 only if the result is f16 too, which is worth its risk for two kinds of product. The
  /// result of any other stays f32.
  void multiply(graph::MatmulOp op) {
    auto operands = op->getOpOperands();
    mlir::OpOperand *weights = llvm::find_if(
        operands, [](mlir::OpOperand &operand) { return dependsOnConstantsAlone(behindViews(operand.get())); });
    if (!half.isF16())
      return narrow(operands);
    if (weights == operands.end())
      return givesScores(op) ? multiplyForScores(op) : narrow(operands);
    const std::optional<int> shift = Shrinking::after(op) ? std::nullopt : shiftFor(behindViews(weights->get()));
    return shift ? multiplyByWeights(op, *weights, *shift) : narrow(operands);
  }

  /// Only with scores in f16 does TensorRT make one kernel of an attention. They may fit only once they are scaled, so
  /// the queries take the scale's power of two.
  void multiplyForScores(graph::MatmulOp op) {
    const std::optional<Shrinking> scale = Shrinking::after(op);
    const int shift = scale ? -std::ilogb(scale->factor) : 0;
    if (scale) {
      GraphBuilder b(scale->op);
      const double rest = std::ldexp(scale->factor, shift);
      scale->op->getResult(0).replaceAllUsesWith(rest == 1 ? scale->operand
                                                           : withNumber(b, Function::Mul, scale->operand, rest));
    }
    narrow(op->getOpOperands(), &op->getOpOperand(0), shift);
    widenResult(op);
  }

  /// A term of a residual stream may outgrow f16. So the weights are divided by a power of two, and the result gets it
  /// back in f32.
  void multiplyByWeights(graph::MatmulOp op, mlir::OpOperand &weights, int shift) {
    narrow(op->getOpOperands(), &weights, shift);
    Value widened = widenResult(op);
    GraphBuilder b(op);
    b.setInsertionPointAfterValue(widened);
    if (Value whole = shifted(b, widened, shift); whole != widened)
      widened.replaceAllUsesExcept(whole, whole.getDefiningOp());
  }

  static Value shifted(GraphBuilder &b, Value floats, int shift) {
    return shift == 0 ? floats : withNumber(b, Function::Mul, floats, std::ldexp(1, shift));
  }

  bool followsConvolution(Operation *op) const {
    auto isConvolved = [&](Value operand) { return convolved.contains(behindViews(operand)); };
    return llvm::any_of(op->getOperands(), isConvolved) && llvm::all_of(op->getOperands(), [&](Value operand) {
             return isConvolved(operand) || dependsOnConstantsAlone(behindViews(operand));
           });
  }

  void narrow(llvm::MutableArrayRef<mlir::OpOperand> operands, const mlir::OpOperand *shrunk = nullptr, int shift = 0) {
    for (mlir::OpOperand &operand : operands)
      operand.set(narrowed(operand.get(), &operand == shrunk ? shift : 0));
  }

  /// The cast goes before any views, where it meets a widening or a constant, and they move half the bytes. The
  /// floats are first divided by 2 to the power of `shift`.
  Value narrowed(Value floats, int shift = 0) {
    if (Value known = narrowings.lookup({floats, shift}))
      return known;
    GraphBuilder b(floats.getLoc(), floats.getContext());
    b.setInsertionPointAfterValue(floats);
    Value result = operandOfMap(floats, Function::Cast, 0);
    if (Operation *view = floats.getDefiningOp(); isView(view)) {
      Value input = narrowed(view->getOperand(0), shift);
      Operation *copy = b.clone(*view);
      copy->setOperand(0, input);
      (result = copy->getResult(0)).setType(graph::TensorType::get(half, shapeOf(floats)));
    } else if (std::optional<double> splat = floatSplatOf(floats)) {
      result = b.full(half, shapeOf(floats), std::ldexp(*splat, -shift));
    } else if (!result || elementOf(result) != half || shift != 0) {
      result = b.convert(shifted(b, floats, -shift), half);
    }
    return narrowings[{floats, shift}] = result;
  }

  Value widenResult(Operation *op) const {
    Value result = op->getResult(0);
    result.setType(graph::TensorType::get(half, shapeOf(result)));
    GraphBuilder b(op);
    b.setInsertionPointAfter(op);
    Value widened = b.convert(result, b.getF32Type());
    result.replaceAllUsesExcept(widened, widened.getDefiningOp());
    return widened;
  }

  Type half;
  llvm::DenseMap<std::pair<Value, int>, Value> narrowings;
  llvm::DenseSet<Value> convolved; ///< What a convolution, or an op that has kept its type, gives, widened again.
};

} // namespace

llvm::DenseMap<Operation *, Type> findOpsInHalves(FuncOp function, Precision precision) {
  llvm::DenseMap<Operation *, Type> halves;
  if (precision != Precision::Float16 && precision != Precision::BFloat16 &&
      !function->getParentOp()->hasAttr(kHalfNodesAttr))
    return halves;
  const llvm::DenseSet<Value> constants = separateStoredValues(function);
  RoundingRules rules(function, constants, precision);
  function.getBody().walk([&](Operation *op) {
    if (op->getNumResults() == 1 && elementOf(op->getResult(0)).isF32() && !dependsOnConstantsAlone(op->getResult(0)))
      if (Type half = halfOf(op, rules))
        halves[op] = half;
  });
  return halves;
}

void spellRoundingsAsCasts(FuncOp function, llvm::function_ref<bool(Operation *)> isFree) {
  function.walk([&](graph::MapOp map) {
    Value bits = findWidenedBFloat16(map);
    auto rounding = bits ? bits.getDefiningOp<graph::MapOp>() : nullptr;
    if (Value floats = rounding && isFree(map) ? findNarrowedToBFloat16(rounding) : nullptr) {
      GraphBuilder b(map);
      map.replaceAllUsesWith(b.convert(b.convert(floats, b.getBF16Type()), elementOf(map)));
    }
  });
}

void narrowOperands(FuncOp cluster, Type half) {
  Narrower narrower(half);
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(cluster.front())))
    if (op->hasAttr(kInHalvesAttr))
      narrower.visit(op);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(cluster.front())))
    if (mlir::isOpTriviallyDead(&op))
      op.erase();
}

} // namespace pliant
