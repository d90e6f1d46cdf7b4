#include "compiler/plan/Halves.h"

#include "compiler/ir/Cleanup.h"
#include "compiler/ir/Columns.h"
#include "compiler/ir/Halves.h"
#include "compiler/ir/Pins.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"
#include "compiler/plan/DepthFirst.h"

namespace pliant {
namespace {

/// Shorter sums and rows gain nothing, and tend to hold positions, angles or coordinates, which must not be rounded.
constexpr int64_t kLeastLength = 16;

bool isWeight(Value value) {
  return elementOf(value).isF32() && !value.getDefiningOp<graph::UnpackOp>() && typeOf(value).getStaticShape() &&
         dependsOnConstantsAlone(value);
}

Type halfFor(Value weights, Precision precision) {
  return precision == Precision::BFloat16 ? mlir::BFloat16Type::get(weights.getContext()) : findHalfBehind(weights);
}

void markProduct(Operation *op, Precision precision, Device device) {
  Value weights = columnsBehind(op->getOperand(1)).matrix;
  auto conv = dyn_cast<graph::ConvOp>(op);
  if (!isWeight(weights) || !provablyLessEqual(kLeastLength, shapeOf(weights).end()[-2]))
    return;
  // Two steps share a word. A line of a depth-first kernel is too short to pay for widening or rounding.
  bool suitsCpu = mod(shapeOf(weights).end()[-2], 2) == 0 && !(conv && findDepthFirstConsumer(conv));
  if (Type half = halfFor(weights, precision); half && device == Device::Cpu && suitsCpu)
    op->setAttr(kStoredAsAttr, mlir::TypeAttr::get(half));
  if (precision == Precision::BFloat16 && (storedTypeOf(op) || device == Device::Cuda))
    op->setAttr(kMayRoundAttr, mlir::UnitAttr::get(op->getContext()));
}

void halveTable(graph::GatherOp gather, Precision precision) {
  Value table = gather.getInput();
  if (!isWeight(table) || rankOf(table) != 2 || gather.getSources()[1] < 0 ||
      !llvm::all_of(shapeOf(table), [](Dim size) { return provablyLessEqual(kLeastLength, size); }))
    return;
  Type half = halfFor(table, precision);
  if (!half)
    return;
  GraphBuilder b(gather);
  Value bits = narrowTo(b, half, table);
  Value rows =
      b.make<graph::GatherOp>(elementOf(bits), shapeOf(gather), bits, gather.getIndices(), gather.getSources());
  gather.replaceAllUsesWith(widenFrom(b, half, rows));
}

} // namespace

void halveWeights(mlir::ModuleOp module, Precision precision) {
  Pins pins(module);
  mainOf(module).walk([&](Operation *op) {
    if (isa<graph::MatmulOp, graph::ConvOp>(op))
      markProduct(op, precision, pins.wantedFor(op));
    else if (auto gather = dyn_cast<graph::GatherOp>(op); gather && pins.wantedFor(op) == Device::Cpu)
      halveTable(gather, precision);
  });
  removeRedundantOps(mainOf(module));
}

} // namespace pliant
