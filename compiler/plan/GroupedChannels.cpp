#include "compiler/plan/GroupedChannels.h"

namespace pliant {
namespace {

Shape channelFirst(ArrayRef<Dim> shape) {
  Shape moved(shape);
  std::rotate(moved.begin() + 1, moved.end() - 1, moved.end());
  return moved;
}

/// How many of the axes after the first hold nothing but channels.
size_t channelAxes(ArrayRef<Dim> grouped, Dim channels) {
  return grouped.size() > 2 && grouped[1] * grouped[2] == channels ? 2 : 1;
}

} // namespace

/// Null unless `grouped` has a form, or is the same for all the pixels.
Value GroupedChannels::convert(GraphBuilder &b, Value grouped, ArrayRef<Dim> shape) {
  if (Value form = forms.lookup(grouped))
    return shapeOf(form) == shape ? form : nullptr;
  auto broadcast = grouped.getDefiningOp<graph::BroadcastOp>();
  size_t leading = 1 + channelAxes(shapeOf(grouped), shape.back());
  ArrayRef<Dim> small = broadcast ? shapeOf(broadcast.getInput()) : ArrayRef<Dim>();
  if (!broadcast || product(small.drop_front(leading)) != 1)
    return {};
  Dim groups = shapeOf(grouped)[1];
  Value perGroup = b.reshape(broadcast.getInput(), {small[0], small[1], leading == 3 ? small[2] : 1});
  Shape perChannel(shape.size(), 1);
  perChannel.front() = small[0];
  perChannel.back() = shape.back();
  return b.broadcast(b.reshape(b.broadcast(perGroup, {small[0], groups, floorDiv(shape.back(), groups)}), perChannel),
                     shape);
}

Value GroupedChannels::visit(Operation *op) {
  GraphBuilder b(op);
  Value result = op->getResult(0);
  auto known = llvm::find_if(op->getOperands(), [&](Value operand) { return forms.contains(operand); });
  if (known == op->operand_end()) {
    auto transpose = isa<graph::ReshapeOp>(op) ? op->getOperand(0).getDefiningOp<graph::TransposeOp>() : nullptr;
    if (!transpose || !channelLast.contains(transpose.getInput()) || rankOf(result) < 3)
      return {};
    ArrayRef<Dim> shape = shapeOf(transpose.getInput()), grouped = shapeOf(result);
    bool movesChannels = transpose.getPermutation()[0] == 0 && transpose.getPermutation()[1] == std::ssize(shape) - 1 &&
                         llvm::is_sorted(transpose.getPermutation().drop_front(2));
    if (movesChannels && grouped[0] == shape[0] && grouped[1].constant() > 0 && mod(shape.back(), grouped[1]) == 0 &&
        grouped[1] != shape.back())
      forms[result] = transpose.getInput();
    return {};
  }

  Value form = forms[*known];
  ArrayRef<Dim> shape = shapeOf(form);
  if (isa<graph::ReshapeOp>(op))
    return channelFirst(shape) == shapeOf(result) ? form : nullptr;
  if (auto map = dyn_cast<graph::MapOp>(op)) {
    auto inputs = llvm::map_to_vector(map.getInputs(), [&](Value input) { return convert(b, input, shape); });
    if (!llvm::is_contained(inputs, Value()))
      forms[result] = b.make<graph::MapOp>(elementOf(map), shape, map.getFunction(), inputs);
  }
  if (auto reduce = dyn_cast<graph::ReduceOp>(op);
      reduce && reduce.getAxes().front() >= 2 && product(shapeOf(reduce).drop_front(2)) == 1) {
    Dim groups = shapeOf(reduce)[1];
    Value perChannel =
        b.reduce(reduce.getCombiner(), form, llvm::to_vector(llvm::seq<int64_t>(1, std::ssize(shape) - 1)));
    Value perGroup =
        b.reduce(reduce.getCombiner(), b.reshape(perChannel, {shape[0], groups, floorDiv(shape.back(), groups)}), {2});
    result.replaceAllUsesWith(b.reshape(perGroup, shapeOf(reduce)));
  }
  return {};
}

} // namespace pliant
