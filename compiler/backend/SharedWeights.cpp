#include "compiler/backend/SharedWeights.h"

#include "compiler/analysis/Outlined.h"
#include "compiler/interpret/Interpreter.h"
#include "compiler/interpret/Ops.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/Symbols.h"
#include "compiler/rewrite/Cleanup.h"

namespace pliant {
namespace {

using mlir::func::CallOp;
using mlir::func::FuncOp;

/// A smaller table is not worth its scattered reads.
constexpr int64_t kLeastElements = 1 << 10;

/// Whether views can undo the op that makes `value`.
bool isRearranged(Value value) {
  auto pad = value.getDefiningOp<graph::PadOp>();
  return pad ? llvm::all_of(pad.getLow(), [](Dim low) { return low == 0; }) &&
                   llvm::equal(shapeOf(pad.getInput()), shapeOf(pad), provablyLessEqual)
             : llvm::isa_and_present<graph::ReshapeOp, graph::TransposeOp>(value.getDefiningOp());
}

Value beforeRearranging(Value value) {
  return isRearranged(value) ? beforeRearranging(value.getDefiningOp()->getOperand(0)) : value;
}

/// Views of `x`, which holds what `stored` does, that give what that was rearranged from.
Value undoRearranging(GraphBuilder &b, Value stored, Value x) {
  for (; isRearranged(stored); stored = stored.getDefiningOp()->getOperand(0)) {
    ArrayRef<Dim> shape = shapeOf(stored.getDefiningOp()->getOperand(0));
    if (auto transpose = stored.getDefiningOp<graph::TransposeOp>())
      x = b.transpose(x, invertPermutation(transpose.getPermutation()));
    else
      x = stored.getDefiningOp<graph::PadOp>() ? b.slice(x, Shape(shape.size(), 0), shape) : b.reshape(x, shape);
  }
  return x;
}

struct Twin {
  Value stored;
  bool isTransposed;
};

/// Exporters write a tied table once or twice, so its contents decide.
std::optional<Twin> findTwin(Value table, ArrayRef<Value> candidates) {
  std::optional<Array> wanted;
  for (Value stored : candidates) {
    Value source = beforeRearranging(stored);
    if (stored == table || elementOf(source) != elementOf(table) ||
        typeOf(source).getNumElements() != typeOf(table).getNumElements())
      continue;
    wanted = wanted ? wanted : evaluateConstant(table);
    const Array found = evaluateConstant(source);
    if (std::ranges::equal(found.bytes(), wanted->bytes()))
      return Twin{stored, false};
    if (found.shape == SmallVector<int64_t>{wanted->shape[1], wanted->shape[0]} &&
        std::ranges::equal(interpreter::transpose(found, {1, 0}).bytes(), wanted->bytes()))
      return Twin{stored, true};
  }
  return std::nullopt;
}

/// Moves a constant, and those that it is made of, to just before `place` if they come later.
void hoist(Value constant, Operation *place) {
  Operation *op = constant.getDefiningOp();
  if (op->getBlock() == place->getBlock() && op->isBeforeInBlock(place))
    return;
  for (Value operand : op->getOperands())
    hoist(operand, place);
  op->moveBefore(place);
}

void share(FuncOp main, mlir::BlockArgument parameter, ArrayRef<CallOp> calls, ArrayRef<Value> candidates) {
  auto isTable = [](mlir::OpOperand &use) {
    return isa<graph::GatherOp>(use.getOwner()) && use.getOperandNumber() == 0;
  };
  auto passedBy = [&](CallOp call) { return call.getOperand(parameter.getArgNumber()); };
  if (parameter.use_empty() || !llvm::all_of(parameter.getUses(), isTable) || rankOf(parameter) != 2 ||
      !provablyLessEqual(kLeastElements, typeOf(parameter).getNumElements()) ||
      !llvm::all_equal(llvm::map_range(calls, passedBy)))
    return;
  std::optional<Twin> twin = findTwin(passedBy(calls[0]), candidates);
  if (!twin)
    return;
  hoist(twin->stored, main.front().findAncestorOpInBlock(*calls[0]));
  for (CallOp call : calls)
    call.setOperand(parameter.getArgNumber(), twin->stored);

  auto function = cast<FuncOp>(parameter.getOwner()->getParentOp());
  const Shape shape(shapeOf(parameter));
  const auto uses = llvm::to_vector(llvm::make_pointer_range(parameter.getUses()));
  parameter.setType(twin->stored.getType());
  GraphBuilder b(parameter.getLoc(), &function.front(), function.front().begin());
  function.setType(b.getFunctionType(function.front().getArgumentTypes(), function.getResultTypes()));
  Value table = undoRearranging(b, twin->stored, parameter);
  table = twin->isTransposed ? b.transpose(table, {1, 0}) : b.reshape(table, shape);
  for (mlir::OpOperand *use : uses)
    use->set(table);
}

} // namespace

void shareWeights(mlir::ModuleOp module) {
  FuncOp main = mainOf(module);
  for (graph::IfOp branch : main.getOps<graph::IfOp>())
    branch->walk([&](Operation *op) {
      if (op->getNumResults() == 1 && isa<graph::TensorType>(op->getResultTypes()[0]) &&
          dependsOnConstantsAlone(op->getResult(0)))
        op->moveBefore(branch);
    });
  removeRedundantOps(main);
  llvm::StringMap<SmallVector<CallOp>> calls;
  main.walk([&](CallOp call) { calls[call.getCallee()].push_back(call); });
  auto forEachConstant = [&](auto visit) {
    for (FuncOp function : functionsOn(module, Device::Cpu))
      for (mlir::BlockArgument parameter : function.getArguments())
        if (ArrayRef<CallOp> own = calls[function.getName()]; !own.empty() && llvm::all_of(own, [&](CallOp call) {
              Value passed = call.getOperand(parameter.getArgNumber());
              return isa<graph::TensorType>(passed.getType()) && dependsOnConstantsAlone(passed);
            }))
          visit(function, parameter, own);
  };
  llvm::SetVector<Value> laidOut;
  forEachConstant([&](FuncOp function, mlir::BlockArgument parameter, ArrayRef<CallOp> own) {
    if (hasAnchor<graph::MatmulOp>(function) && (function.getArgAttr(parameter.getArgNumber(), kPackedAttr) ||
                                                 llvm::any_of(parameter.getUsers(), llvm::IsaPred<graph::UnpackOp>)))
      for (CallOp call : own)
        laidOut.insert(call.getOperand(parameter.getArgNumber()));
  });
  forEachConstant([&](FuncOp, mlir::BlockArgument parameter, ArrayRef<CallOp> own) {
    share(main, parameter, own, laidOut.getArrayRef());
  });
  eraseDeadOps(main);
}

} // namespace pliant
