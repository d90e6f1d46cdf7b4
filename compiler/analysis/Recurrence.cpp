#include "compiler/analysis/Recurrence.h"

#include "compiler/analysis/Access.h"
#include "compiler/ir/Symbols.h"

namespace pliant {
namespace {

/// These bound the kernel's code.
constexpr size_t kLargestBody = 200, kMostCopies = 8;

/// Whether any element of it can be computed alone, and without a fault.
bool isElementwise(Operation &op) {
  if (auto constant = dyn_cast<graph::ConstantOp>(op))
    return isa<mlir::DenseElementsAttr>(constant.getValue()) && typeOf(constant).getNumElements() == 1;
  return isView(&op) || isa<graph::MapOp, graph::DimsOp, graph::IotaOp>(op);
}

/// Whether each row that the body yields reads only the same row of the states and of the product.
bool keepsRowsApart(Recurrence found) {
  mlir::Block &body = *found.loop.getBody();
  Index root = loopIndex({found.rows, found.columns});
  llvm::DenseMap<Value, Accesses> accesses;
  for (Value yielded : body.getTerminator()->getOperands())
    accesses[yielded].add({root});
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    Accesses all = accesses.lookup(op.getResult(0));
    if (all.size() > kMostCopies)
      return false;
    if (&op != found.product)
      for (const Access &access : all)
        for (mlir::OpOperand &operand : op.getOpOperands())
          accesses[operand.get()].add(operandAccess(operand, access, root));
  }
  auto staysInRow = [&](Value value) {
    return llvm::all_of(accesses.lookup(value), [&](const Access &access) { return access.index[0] == root[0]; });
  };
  return llvm::all_of(body.getArguments(), staysInRow) && staysInRow(found.product);
}

} // namespace

std::optional<Recurrence> Recurrence::match(Operation *op) {
  auto loop = llvm::dyn_cast_if_present<graph::WhileOp>(op);
  if (!loop || loop.getSymbols().empty() || loop.getNumResults() == loop.getInitial().size())
    return std::nullopt;
  mlir::Block &body = *loop.getBody();
  auto yield = cast<graph::YieldOp>(body.getTerminator());
  auto products = body.getOps<graph::MatmulOp>();
  if (!llvm::hasSingleElement(products) || !llvm::hasNItemsOrLess(body, kLargestBody))
    return std::nullopt;
  graph::MatmulOp product = *products.begin();
  Value state = product.getLhs(), stacked = loop.getResults().back();
  if (!llvm::is_contained(body.getArguments(), state) || product.getRhs().getParentBlock() == &body ||
      rankOf(state) != 2 || rankOf(stacked) != 3 || !elementOf(state).isF32() ||
      !provablyLessEqual(1, shapeOf(state)[1]))
    return std::nullopt;

  // What is stacked holds a row for each trip, so its type tells how many there are.
  Recurrence found{loop, product, loop.getSymbols()[0], shapeOf(stacked)[0], shapeOf(state)[0], shapeOf(state)[1]};
  auto hasType = [](Type type) { return [type](Value value) { return value.getType() == type; }; };
  Type ofStack = graph::TensorType::get(elementOf(state), {found.trips, found.rows, found.columns});
  if (!llvm::all_of(yield.getValues(), hasType(state.getType())) ||
      !llvm::all_of(loop.getResults().drop_front(body.getNumArguments()), hasType(ofStack)) ||
      loop.getStarts()[0] != 0 || yield.getSizes()[0] != found.trip + 1)
    return std::nullopt;

  auto changes = [&](Dim symbol) { return usesLeaf(shapeOf(stacked), symbol); };
  auto suits = [&](Operation &inner) {
    Shape used = symbolsIn(&inner);
    return (&inner == product || isElementwise(inner)) &&
           llvm::none_of(loop.getSymbols().drop_front(), [&](Dim symbol) { return llvm::is_contained(used, symbol); });
  };
  if (llvm::any_of(loop.getSymbols(), changes) || !llvm::all_of(body.without_terminator(), suits) ||
      !keepsRowsApart(found))
    return std::nullopt;
  return found;
}

Shape symbolsTakenBy(mlir::func::FuncOp function) {
  Shape symbols = symbolsIn(function);
  for (graph::WhileOp loop : function.getOps<graph::WhileOp>())
    llvm::erase_if(symbols, [&](Dim symbol) { return llvm::is_contained(loop.getSymbols(), symbol); });
  return symbols;
}

} // namespace pliant
