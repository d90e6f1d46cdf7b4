// sort and top_k. A comparator must compare keys, one after another, each computed alike from either side.
#include "compiler/import/stablehlo/Op.h"

namespace pliant::importer::hlo {
namespace {

/// Whether `a` is made from the first of each pair of arguments just as `b` is from the second.
class Mirror {
public:
  bool operator()(Value a, Value b) {
    if (!seen.insert({a, b}).second)
      return true;
    auto first = dyn_cast<mlir::BlockArgument>(a), second = dyn_cast<mlir::BlockArgument>(b);
    if (first || second)
      return first && second && first.getOwner() == second.getOwner() && first.getArgNumber() % 2 == 0 &&
             second.getArgNumber() == first.getArgNumber() + 1;
    Operation *x = a.getDefiningOp(), *y = b.getDefiningOp();
    return x->getName() == y->getName() && a.getType() == b.getType() && x->getNumResults() == 1 &&
           x->getAttrDictionary() == y->getAttrDictionary() &&
           x->getPropertiesAsAttribute() == y->getPropertiesAsAttribute() &&
           llvm::equal(x->getOperands(), y->getOperands(), std::ref(*this));
  }

private:
  llvm::DenseSet<std::pair<Value, Value>> seen;
};

Operation *madeBy(Value value, StringRef kind) {
  Operation *op = value.getDefiningOp();
  return op && kindOf(op) == kind && op->getNumOperands() == 2 ? op : nullptr;
}

/// The comparisons in `a < b || (a == b && ...)`, the most significant first.
SmallVector<Operation *> comparisonsIn(Value verdict) {
  SmallVector<Operation *> found;
  while (Operation *either = madeBy(verdict, "or")) {
    Operation *order = madeBy(either->getOperand(0), "compare"), *both = madeBy(either->getOperand(1), "and");
    Operation *tie = both ? madeBy(both->getOperand(0), "compare") : nullptr;
    if (!order || !tie || fieldsOf(tie).word("comparison_direction") != "EQ" ||
        !llvm::equal(tie->getOperands(), order->getOperands()))
      return {};
    found.push_back(order);
    verdict = both->getOperand(1);
  }
  found.push_back(madeBy(verdict, "compare"));
  auto isStrict = [](Operation *op) {
    return op && llvm::is_contained({"LT", "GT"}, fieldsOf(op).word("comparison_direction")) &&
           Mirror()(op->getOperand(0), op->getOperand(1));
  };
  return llvm::all_of(found, isStrict) ? found : SmallVector<Operation *>();
}

Tensor sortable(Tensor key) { return key.element().isInteger(1) ? key.cast(key.emitter().getI8Type()) : key; }

Tensors sort(Op &op) {
  Tensors inputs, arguments;
  int64_t axis = op.integer("dimension", -1);
  Dim length = op.input(0).size(axis);
  for (Tensor input : op.inputs()) {
    inputs.push_back(input.conform(op.input(0).shape(), "an input").labelled(input.dataType()));
    arguments.append(2, inputs.back());
  }
  Frame comparator(op.frame.program, &op.frame, true);
  Tensors verdict = comparator.run(op.region(0), arguments);
  auto comparisons =
      verdict.size() == 1 ? comparisonsIn(op.region(0).front().back().getOperand(0)) : SmallVector<Operation *>();
  if (comparisons.empty())
    refuse("Pliant supports only a comparator that compares keys with LT or GT, one after another");
  std::optional<Tensor> order;
  for (Operation *comparison : llvm::reverse(comparisons)) {
    Fields how = fieldsOf(comparison);
    Tensor key = sortable(comparator.lookUp(comparison->getOperand(0))).expand(inputs[0].shape());
    key = how.word("compare_type") == "TOTALORDER" ? inTotalOrder(key) : key;
    Tensor next =
        (order ? key.takeAlong(*order, axis) : key).order(axis, length, how.word("comparison_direction") == "GT");
    order = order ? order->takeAlong(next, axis) : next;
  }
  return llvm::map_to_vector<2>(inputs, [&](Tensor x) { return x.takeAlong(*order, axis).labelled(x.dataType()); });
}

Tensors topK(Op &op) {
  Tensor x = op.input(0);
  auto nested = llvm::dyn_cast_if_present<mlir::DictionaryAttr>(op.find("mhlo.attributes"));
  Fields how = nested ? Fields(nested) : Fields(op);
  Dim count = op.source->getNumOperands() > 1 ? op.input(1).onlyElement() : how.integer("k");
  op.emitter().require(min(count, x.size(-1) - count), "cannot take ", count, " of ", x.size(-1), " elements");
  Tensor order = inTotalOrder(sortable(x)).order(-1, max(count, 0), how.integer("largest", 1));
  return {x.takeAlong(order, -1).labelled(x.dataType()), order.toInt32()};
}

} // namespace

Rules sortingRules() {
  return {{"chlo.top_k", topK},
          {"custom_call @mhlo.topk", topK},
          {"custom_call @stablehlo.dynamic_top_k", topK},
          {"sort", sort}};
}

} // namespace pliant::importer::hlo
