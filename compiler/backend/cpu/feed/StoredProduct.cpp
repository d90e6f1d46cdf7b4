#include "compiler/backend/cpu/feed/StoredProduct.h"

#include "compiler/analysis/Columns.h"
#include "compiler/backend/cpu/feed/Weights.h"
#include "compiler/ir/Encoding.h"
#include "compiler/support/Error.h"

namespace pliant::cpu {

/// Whether the taps along the last spatial axis follow each other in memory, with no padding among them.
static bool hasContiguousTaps(graph::ConvOp conv) {
  Dim width = shapeOf(conv.getInput()).end()[-2], taps = shapeOf(conv.getFilter()).end()[-3];
  Dim reach = (shapeOf(conv).end()[-2] - 1) * conv.getStrides().back() + taps;
  return conv.getGroups() == 1 && conv.getDilations().back() == 1 && conv.getLow().back() == 0 &&
         provablyLessEqual(reach, width);
}

/// What `chooseShortSums` has noted on the weights.
static std::pair<int64_t, int64_t> shortSumsOf(Value weights) {
  if (!isConstantParameter(weights))
    return {};
  auto parameter = cast<mlir::BlockArgument>(weights);
  auto note = cast<mlir::func::FuncOp>(parameter.getOwner()->getParentOp())
                  .getArgAttrOfType<mlir::ArrayAttr>(parameter.getArgNumber(), kPatchesAttr);
  if (!note)
    return {};
  auto numberAt = [&](unsigned position) {
    auto number = note.size() == 2 ? dyn_cast<mlir::IntegerAttr>(note[position]) : nullptr;
    return number ? number.getValue().getSExtValue() : -1;
  };
  int64_t steps = numberAt(0), patches = numberAt(1);
  if (!llvm::is_contained({1, 2, 4}, steps) || mod(shapeOf(weights).end()[-2], steps * kBytesInWord) != 0 ||
      patches < 0 || !provablyLessEqual(patches, typeOf(weights).getNumElements()))
    throw CompileError(StringRef(kPatchesAttr).str() + " does not suit its weights");
  return {steps, patches};
}

StoredProduct::StoredProduct(Operation *op, bool mayHalve)
    : Product(op), weights(isa<graph::MatmulOp>(op) ? columnsBehind(right).matrix : right),
      firstColumn(weights == right ? 0 : columnsBehind(right).first), sum(elementOf(op->getResult(0))) {
  if (isByteProduct(op)) {
    std::tie(leftFormat, rightFormat, group) = std::tuple(Format::U8, Format::I8, kBytesInWord);
    std::tie(shortSteps, patches) = shortSumsOf(weights);
  } else if (mayHalve && rhsEncodingOf(op) && isConstantParameter(weights)) {
    half = rhsEncodingOf(op).getCode();
    std::tie(rightFormat, group) = half.isBF16() ? std::pair(Format::BF16, 2) : std::pair(Format::F16, 1);
  }
  depth = floorDiv(depth, group);
  if (auto conv = dyn_cast<graph::ConvOp>(op); conv && hasContiguousTaps(conv))
    depth = depth * std::exchange(taps.back(), 1);
}

Dim StoredProduct::firstPanel(ArrayRef<Dim> batchIndex) const {
  return offsetOf(batchIndex, batch) * panels() + floorDiv(firstColumn, kPanel);
}

} // namespace pliant::cpu
