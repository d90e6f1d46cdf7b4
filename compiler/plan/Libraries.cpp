#include "compiler/plan/Libraries.h"

#include "compiler/analysis/HalfNodes.h"
#include "compiler/analysis/Positions.h"
#include "compiler/analysis/Splat.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/Functions.h"
#include "compiler/ir/Plan.h"
#include "compiler/ir/Symbols.h"
#include "compiler/plan/Packs.h"
#include "compiler/plan/Spans.h"
#include "compiler/rewrite/Cleanup.h"
#include "compiler/rewrite/Stored.h"

#include "mlir/IR/IRMapping.h"

namespace pliant {
namespace {

using graph::Function;

/// The columns of a merged projection that were one layer's, and the sum that gives them their bias, if there is one.
struct Part {
  int64_t start, columns;
  mlir::OpOperand *unbiased = nullptr;
  Value bias;
};

/// Padding that is skipped may hold any finite number, so the bias may move ahead of the gather that puts it back.
Part findBias(graph::SliceOp slice, int64_t start, int64_t columns) {
  Value value = slice;
  auto keepsColumns = [&](Operation *op) {
    if (auto gather = dyn_cast<graph::GatherOp>(op))
      return movesPositions(op) && gather.getInput() == value && gather.getSources().back() == rankOf(gather) - 1;
    return isa<graph::ReshapeOp>(op) && rankOf(op->getResult(0)) > 0 && shapeOf(op->getResult(0)).back() == columns;
  };
  while (onlyReaderOf(value) && keepsColumns(onlyReaderOf(value)))
    value = onlyReaderOf(value)->getResult(0);
  Operation *sum = onlyReaderOf(value);
  if (!sum || !mapOf(sum->getResult(0), Function::Add) || !runTogether(sum, slice.getInput().getDefiningOp()))
    return {start, columns};
  mlir::OpOperand &use = *value.use_begin();
  Index loops = loopIndex(shapeOf(value));
  auto [bias, index] = skipViews({sum->getOperand(1 - use.getOperandNumber()), loops});
  if (typeOf(bias).getNumElements() != columns || offsetOf(index, shapeOf(bias)) != loops.back() ||
      !dependsOnConstantsAlone(bias))
    return {start, columns};
  return {start, columns, &use, bias};
}

/// A copy, at the builder's place, of what depends on constants alone.
Value constantAt(GraphBuilder &b, Value value, mlir::IRMapping &copies) {
  if (!copies.contains(value)) {
    for (Value operand : value.getDefiningOp()->getOperands())
      constantAt(b, operand, copies);
    b.clone(*value.getDefiningOp(), copies);
  }
  return copies.lookup(value);
}

/// Unlike a broadcast, it counts as weights, so what is made of it is computed when compiling.
Value zeros(GraphBuilder &b, ArrayRef<int64_t> shape) {
  return b.constant(mlir::DenseElementsAttr::get(mlir::RankedTensorType::get(shape, b.getF32Type()), 0.0F));
}

/// Gives the product of merged projections one bias, in place of one after each slice.
void mergeBiases(graph::MatmulOp matmul) {
  const std::optional<int64_t> columns = shapeOf(matmul).back().constant();
  if (rankOf(matmul) != 2 || !columns)
    return;
  SmallVector<Part> parts;
  for (Operation *user : matmul->getUsers()) {
    auto slice = dyn_cast<graph::SliceOp>(user);
    if (!slice || slice.getSteps()[1] != 1 || !slice.getStarts()[1].constant() || !shapeOf(slice)[1].constant())
      return;
    parts.push_back(findBias(slice, *slice.getStarts()[1].constant(), *shapeOf(slice)[1].constant()));
  }
  std::ranges::sort(parts, {}, &Part::start);
  auto overlap = [](const Part &one, const Part &next) { return one.start + one.columns > next.start; };
  if (std::ranges::adjacent_find(parts, overlap) != parts.end())
    return;
  llvm::erase_if(parts, [](const Part &part) { return !part.bias; });
  if (parts.empty())
    return;

  GraphBuilder b(matmul);
  b.setInsertionPointAfter(matmul);
  mlir::IRMapping copies;
  SmallVector<Value> pieces;
  SmallVector<Location> nodes{matmul.getLoc()};
  int64_t next = 0;
  auto fillUpTo = [&](int64_t end) {
    if (end > next)
      pieces.push_back(zeros(b, end - next));
  };
  for (const Part &part : parts) {
    fillUpTo(part.start);
    pieces.push_back(b.reshape(constantAt(b, part.bias, copies), Dim(part.columns)));
    next = part.start + part.columns;
    nodes.push_back(part.unbiased->getOwner()->getLoc());
    part.unbiased->getOwner()->getResult(0).replaceAllUsesWith(part.unbiased->get());
  }
  fillUpTo(*columns);
  b.setLoc(b.getFusedLoc(nodes));
  Value biased = b.map(Function::Add, {matmul, b.broadcast(b.concat(pieces, 0), shapeOf(matmul))});
  matmul.getResult().replaceAllUsesExcept(biased, biased.getDefiningOp());
}

/// Tensor cores take 16 bytes of channels, or in cuDNN's kernels for a first layer in f16, 8. Whatever kernel makes the
/// input channel-last can pad it for nothing.
void padChannels(graph::ConvOp conv, Type half) {
  const std::optional<SmallVector<int64_t>> filter = typeOf(conv.getFilter()).getStaticShape();
  if (!filter || conv.getGroups() != 1)
    return;
  const int64_t channels = filter->end()[-2], padded = half.isF16() && channels <= 4 ? 4 : 8;
  if (channels == 0 || channels >= padded)
    return;
  GraphBuilder b(conv);
  Shape shape(shapeOf(conv.getInput()));
  shape.back() = padded;
  conv.getInputMutable().set(b.pad(conv.getInput(), b.full(b.getF32Type(), {}, 0), Shape(shape.size(), 0), shape));
  SmallVector<int64_t> rest = *filter;
  rest.end()[-2] = padded - channels;
  conv.getFilterMutable().set(b.concat({conv.getFilter(), zeros(b, rest)}, std::ssize(rest) - 2));
}

/// The kernel that computes a filter is to leave it as cuDNN takes it.
void putOutputsFirst(graph::ConvOp conv) {
  GraphBuilder b(conv);
  SmallVector<int64_t> order = outputsFirst(conv.getFilter());
  // GraphBuilder would cancel the two transposes.
  Value stored = b.transpose(conv.getFilter(), order);
  conv.getFilterMutable().set(
      b.make<graph::TransposeOp>(elementOf(stored), shapeOf(conv.getFilter()), stored, invertPermutation(order)));
}

/// Transformers spells "every query" as `position >= 0`, for which the host would test a mask once for each query. This
/// is no part of `simplify`, since the signatures of the CPU's kernels, and so stored tuning files, include the test.
void dropTestsOfPositions(mlir::func::FuncOp main) {
  main.walk([](graph::MapOp map) {
    auto least = llvm::dyn_cast_if_present<mlir::IntegerAttr>(splatOf(map.getInputs().front()));
    if (map.getFunction() == graph::Function::LessEqual && least && least.getValue().isZero() &&
        least.getType().isInteger(64) && behindViews(map.getInputs().back()).getDefiningOp<graph::IotaOp>())
      map.replaceAllUsesWith(GraphBuilder(map).full(elementOf(map), shapeOf(map), 1));
  });
}

} // namespace

void prepareLibraries(mlir::ModuleOp module, Precision precision) {
  mlir::func::FuncOp main = mainOf(module);
  SmallVector<Operation *> products;
  main.walk([&](Operation *op) {
    if (isa<graph::AttentionOp>(op) ? wantedDevice(op) != Device::Cpu
                                    : suitsLibrary(op) && wantedDevice(op) == Device::Cuda)
      products.push_back(op);
  });
  if (products.empty())
    return;
  SmallVector<graph::ConvOp> convolutions;
  for (Operation *op : products)
    if (auto conv = dyn_cast<graph::ConvOp>(op)) {
      convolutions.push_back(conv);
      if (Type half = halfFor(conv, precision))
        padChannels(conv, half);
    } else if (auto matmul = dyn_cast<graph::MatmulOp>(op)) {
      mergeBiases(matmul);
    }
  if (!convolutions.empty())
    for (const llvm::DenseSet<Value> stored = separateStoredValues(main); graph::ConvOp conv : convolutions)
      if (!stored.contains(conv.getFilter()))
        putOutputsFirst(conv);
  auto isForCudnn = [&](Operation *op) {
    return isa<graph::AttentionOp>(op) && wantedDevice(op) == Device::Cuda && halfFor(op, precision);
  };
  if (llvm::any_of(products, isForCudnn))
    dropTestsOfPositions(main);
  // What follows looks for values with one reader.
  eraseDeadOps(main);

  Spans spans;
  for (Operation *op : products)
    if (auto attention = dyn_cast<graph::AttentionOp>(op)) {
      const std::optional<Pick> pick = findPick(attention);
      const bool isSettled = isForCudnn(op) && spans.add(attention, pick);
      if (pick && !isSettled)
        packInPlace(*pick);
    }
  removeRedundantOps(main);
  spans.shareTests(main);
}

} // namespace pliant
