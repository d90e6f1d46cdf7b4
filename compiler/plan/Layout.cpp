#include "compiler/plan/Layout.h"

#include "compiler/analysis/Bytes.h"
#include "compiler/ir/Source.h"
#include "compiler/plan/GroupedChannels.h"

#include "llvm/ADT/TypeSwitch.h"

namespace pliant {
namespace {

/// Below this, the tests for padding at each tap cost more than a padded copy.
constexpr int64_t kFewChannels = 8;

/// `op` on tensors whose axes are in `order`, or nothing if it depends on their order.
Value permuteOp(GraphBuilder &b, Operation *op, ArrayRef<int64_t> order) {
  Type element = elementOf(op->getResult(0));
  Shape shape = permute(shapeOf(op->getResult(0)), order);
  SmallVector<int64_t> moved = invertPermutation(order);
  auto input = [&](Value value) { return b.transpose(value, order); };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](graph::MapOp map) {
        return b.make<graph::MapOp>(element, shape, map.getFunction(), llvm::map_to_vector(map.getInputs(), input));
      })
      .Case([&](graph::BroadcastOp broadcast) { return b.broadcast(input(broadcast.getInput()), shape); })
      .Case([&](graph::SliceOp slice) {
        return b.slice(input(slice.getInput()), permute(slice.getStarts(), order), shape,
                       permute(slice.getSteps(), order));
      })
      .Case([&](graph::PadOp pad) {
        return b.pad(input(pad.getInput()), pad.getFill(), permute(pad.getLow(), order), shape);
      })
      .Case([&](graph::ConcatOp concat) {
        return b.concat(llvm::map_to_vector(concat.getInputs(), input), moved[concat.getAxis()]);
      })
      .Case([&](graph::GatherOp gather) -> Value {
        if (rankOf(gather.getInput()) != std::ssize(order))
          return {};
        SmallVector<int64_t> sources;
        SmallVector<Value> indices;
        for (int64_t axis : order) {
          int64_t source = gather.getSources()[axis];
          sources.push_back(source < 0 ? source : moved[source]);
          if (source < 0)
            indices.push_back(input(gather.getIndices()[llvm::count(gather.getSources().take_front(axis), -1)]));
        }
        return b.make<graph::GatherOp>(element, shape, input(gather.getInput()), indices, sources, gather.getOrZero());
      })
      .Case([&](graph::ReduceOp reduce) {
        return b.reduce(reduce.getCombiner(), input(reduce.getInput()), permute<int64_t>(moved, reduce.getAxes()));
      })
      .Case([&](graph::WindowOp window) {
        return b.make<graph::WindowOp>(element, shape, window.getCombiner(), input(window.getInput()),
                                       permute(window.getSizes(), order), permute(window.getStrides(), order),
                                       permute(window.getDilations(), order), permute(window.getLow(), order));
      })
      .Default(Value());
}

/// A transposed convolution joins its phases, and then moves their pixels about with such views.
bool keepsChannelsLast(Operation *view) {
  auto transpose = dyn_cast<graph::TransposeOp>(view);
  return !transpose || transpose.getPermutation().empty() || transpose.getPermutation().back() == rankOf(transpose) - 1;
}

void sinkTransposes(ArrayRef<Operation *> ops) {
  llvm::DenseSet<Value> channelLast, sumsOfBytes;
  GroupedChannels groups(channelLast);
  for (Operation *op : ops) {
    if (op->getNumResults() != 1 || !mlir::isPure(op))
      continue;
    // The maps that centre and scale such sums come before the transpose.
    auto isSum = [&](Value operand) { return sumsOfBytes.contains(operand); };
    if ((isa<graph::ConvOp>(op) && sumsCodes(op)) || (isa<graph::MapOp>(op) && llvm::any_of(op->getOperands(), isSum)))
      sumsOfBytes.insert(op->getResult(0));
    bool rearranges = (isView(op) && keepsChannelsLast(op)) || isa<graph::ConcatOp>(op);
    if (isa<graph::ConvOp>(op) || isSum(op->getResult(0)) || (rearranges && channelLast.contains(op->getOperand(0))))
      channelLast.insert(op->getResult(0));
    if (Value form = groups.visit(op)) {
      auto order = llvm::to_vector(llvm::seq(rankOf(form)));
      std::rotate(order.begin() + 1, order.end() - 1, order.end());
      channelLast.insert(form);
      op->getResult(0).replaceAllUsesWith(GraphBuilder(op).transpose(form, order));
      continue;
    }
    for (Value operand : op->getOperands()) {
      auto transpose = operand.getDefiningOp<graph::TransposeOp>();
      if (!transpose || keepsChannelsLast(transpose) || !channelLast.contains(transpose.getInput()) ||
          rankOf(operand) != rankOf(op->getResult(0)))
        continue;
      GraphBuilder b(op);
      if (Value permuted = permuteOp(b, op, invertPermutation(transpose.getPermutation()))) {
        channelLast.insert(permuted);
        op->getResult(0).replaceAllUsesWith(b.transpose(permuted, transpose.getPermutation()));
      }
      break;
    }
  }
}

void padInMemory(graph::ConvOp conv) {
  if (conv.getGroups() != 1 || !provablyLessEqual(shapeOf(conv.getInput()).back(), kFewChannels - 1) ||
      llvm::all_of(conv.getLow(), [](Dim size) { return size == 0; }))
    return;
  Reach reach(conv);
  GraphBuilder b(conv);
  conv.getInputMutable().set(b.pad(conv.getInput(), b.full(elementOf(conv.getInput()), {}, 0), reach.low, reach.shape));
  conv.setLowAttr(graph::DimsAttr::get(conv.getContext(), Shape(conv.getLow().size(), 0)));
}

} // namespace

Reach::Reach(graph::ConvOp conv) : low(rankOf(conv), 0), shape(shapeOf(conv.getInput())) {
  for (auto [axis, stride, dilation] : llvm::enumerate(conv.getStrides(), conv.getDilations())) {
    Dim reach = (shapeOf(conv)[axis + 1] - 1) * stride + (shapeOf(conv.getFilter())[axis] - 1) * dilation + 1;
    shape[axis + 1] = max(reach, 0);
    low[axis + 1] = conv.getLow()[axis];
  }
}

void chooseLayouts(mlir::ModuleOp module) {
  SmallVector<Operation *> ops;
  mainOf(module).walk([&](Operation *op) { ops.push_back(op); });
  sinkTransposes(ops);
  for (Operation *op : ops)
    if (auto conv = dyn_cast<graph::ConvOp>(op))
      padInMemory(conv);
}

} // namespace pliant
