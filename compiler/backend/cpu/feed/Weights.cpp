#include "compiler/backend/cpu/feed/Weights.h"

#include "compiler/backend/cpu/feed/Patches.h"
#include "compiler/backend/cpu/generators/WinogradIntegers.h"
#include "compiler/rewrite/Encodings.h"
#include "compiler/support/Error.h"

namespace pliant::cpu {
namespace {

/// Forms are numbered: 0 for plain panels, the side of a Winograd tile for its transform, and this for patches.
constexpr int64_t kPatchesForm = -1;

int64_t formOf(const CompilationInfo &info) {
  return info.translation.generator == GeneratorId::Winograd ? info.lowering.cacheTile[1] : 0;
}

Value findForm(mlir::func::FuncOp function, int64_t form) {
  for (mlir::BlockArgument parameter : function.getArguments())
    if (auto mark = function.getArgAttrOfType<mlir::IntegerAttr>(parameter.getArgNumber(), kPackedAttr);
        mark && mark.getInt() == form)
      return parameter;
  return {};
}

/// Each call passes the value in its own place.
void addForm(mlir::func::FuncOp function, ArrayRef<mlir::func::CallOp> calls, int64_t form, ArrayRef<Value> values) {
  unsigned position = countTensorParameters(function);
  for (auto [call, value] : llvm::zip_equal(calls, values))
    call->insertOperands(position, value);
  mlir::Builder b(function);
  auto mark = b.getDictionaryAttr(b.getNamedAttr(kPackedAttr, b.getI64IntegerAttr(form)));
  (void)function.insertArgument(position, values[0].getType(), mark, function.getLoc());
}

/// [3, 3, c, out] becomes [points*points, c, out]. Bytes become i16.
Value transformFilter(GraphBuilder &b, Value filter, int64_t side) {
  bool isWhole = elementOf(filter).isInteger();
  auto rows = isWhole ? whole::filterTransform(side) : filterTransform(side);
  SmallVector<float> both;
  for (const auto &vertical : rows)
    for (const auto &horizontal : rows)
      for (double y : vertical)
        for (double x : horizontal)
          both.push_back(static_cast<float>(y * x));
  auto type = mlir::RankedTensorType::get({std::ssize(rows) * std::ssize(rows), 9}, b.getF32Type());
  Value points = b.matmul(b.constant(mlir::DenseElementsAttr::get(type, ArrayRef(both))),
                          b.reshape(b.convert(filter, b.getF32Type()), {9, product(shapeOf(filter).take_back(2))}));
  return isWhole ? b.convert(points, b.getI16Type()) : points;
}

Value pack(GraphBuilder &b, StoredProduct p, Value value, int64_t form) {
  Dim batch = product(p.batch), steps = p.steps(), pitch = p.pitch();
  if (form != 0) {
    Dim channels = shapeOf(value)[2];
    value = b.reshape(transformFilter(b, value, form), {(form + 2) * (form + 2) * channels, p.columns});
    p.group = 4 / typeOf(value).getElementBytes();
    steps = pitch = floorDiv(shapeOf(value)[0], p.group);
  }
  if (p.half)
    value = narrowTo(b, p.half, value);
  Dim columns = p.weights == p.right ? p.columns : shapeOf(value).back();
  // A filter has its groups inside its steps.
  bool isFilter = isa<graph::ConvOp>(p.op);
  Dim outer = isFilter ? steps : batch, inner = isFilter ? batch : steps;
  Shape padded{isFilter ? pitch : batch, isFilter ? batch : pitch, p.packedPanels() * kPanel * p.group};
  // The elements of a word lie side by side.
  if (p.group > 1)
    value =
        b.transpose(b.reshape(value, {isFilter ? steps : batch * steps, p.group, shapeOf(value).back()}), {0, 2, 1});
  value =
      b.pad(b.reshape(value, {outer, inner, columns * p.group}), b.full(elementOf(value), {}, 0), {0, 0, 0}, padded);
  return b.transpose(b.reshape(value, {padded[0], padded[1], p.packedPanels(), kPanel * p.group}),
                     {isFilter, 2, !isFilter, 3});
}

} // namespace

bool isConstantParameter(Value value) {
  auto parameter = dyn_cast<mlir::BlockArgument>(value);
  auto function = parameter ? dyn_cast<mlir::func::FuncOp>(parameter.getOwner()->getParentOp()) : nullptr;
  return function && function.getArgAttr(parameter.getArgNumber(), kConstantAttr);
}

bool canPackAhead(mlir::func::FuncOp function) {
  Operation *op = findProduct(function);
  return op && isConstantParameter(StoredProduct(op).weights);
}

void packAhead(mlir::func::FuncOp function, ArrayRef<mlir::func::CallOp> calls, const CompilationInfo &info) {
  if (calls.empty() || info.lowering.packing != Packing::Constant || !canPackAhead(function) ||
      findForm(function, formOf(info)))
    return;
  // Winograd's transforms would magnify the rounding of a form, so theirs stay f32.
  StoredProduct p(findProduct(function), /*mayHalve=*/formOf(info) == 0);
  unsigned original = cast<mlir::BlockArgument>(p.weights).getArgNumber();
  SmallVector<Value> panels, patches;
  for (mlir::func::CallOp call : calls) {
    GraphBuilder b(call);
    Value weights = call.getOperand(original);
    if (formOf(info) == 0 && p.patches > 0) {
      SplitWeights split = splitWeights(b, p, weights);
      weights = split.bounded;
      patches.push_back(split.patches);
    }
    panels.push_back(pack(b, p, weights, formOf(info)));
  }
  addForm(function, calls, formOf(info), panels);
  if (!patches.empty())
    addForm(function, calls, kPatchesForm, patches);
}

Value patchesParameter(mlir::func::FuncOp function) {
  Value patches = findForm(function, kPatchesForm);
  if (!patches)
    throw CompileError("@" + function.getName().str() + " needs its weights packed");
  return patches;
}

Value packedParameter(mlir::func::FuncOp function, const CompilationInfo &info) {
  Value packed = info.lowering.packing == Packing::Constant ? findForm(function, formOf(info)) : nullptr;
  if (!packed)
    throw CompileError(
        "illegal compilation_info: @" + function.getName().str() +
        (canPackAhead(function) ? " needs packing = constant, and its weights packed" : " needs packing = scratch"));
  return packed;
}

} // namespace pliant::cpu
