#include "compiler/plan/Dequantized.h"

#include "compiler/interpret/Elements.h"
#include "compiler/ir/Encoding.h"
#include "compiler/ir/Symbols.h"

namespace pliant {
namespace {

using graph::Function;

/// What it is a cast of, if no value is changed by that, or only as any integer is on its way to f32.
Value beforeWidening(Value value) {
  auto cast = mapOf(value, Function::Cast);
  if (!cast)
    return value;
  Type from = elementOf(cast.getInputs()[0]), to = elementOf(value);
  bool widens = from.isInteger(8) ? to.isF32() || to.isSignlessInteger(32) : from.isSignlessInteger(32) && to.isF32();
  return widens ? beforeWidening(cast.getInputs()[0]) : value;
}

Value applyViews(GraphBuilder &b, Value view, Value tensor) {
  if (!isView(view.getDefiningOp()))
    return tensor;
  Value input = applyViews(b, view.getDefiningOp()->getOperand(0), tensor);
  Operation *copy = b.clone(*view.getDefiningOp());
  copy->setOperand(0, input);
  copy->getResult(0).setType(graph::TensorType::get(elementOf(tensor), shapeOf(view)));
  return b.adopt(copy);
}

} // namespace

std::optional<Dequantized> Dequantized::matchLevels(Value operand) {
  auto product = mapOf(behindViews(operand), Function::Mul);
  auto gather = product ? product.getInputs()[0].getDefiningOp<graph::GatherOp>() : nullptr;
  mlir::DenseElementsAttr table = gather ? denseOf(gather.getInput()) : nullptr;
  if (!table || !table.getElementType().isF32() || table.getType().getShape() != ArrayRef(kLevels) ||
      gather.getIndices().size() != 1)
    return std::nullopt;
  Dequantized found;
  found.operand = operand;
  found.scale = product.getInputs()[1];
  found.codes = gather.getIndices()[0];
  found.levels = mlir::DenseF32ArrayAttr::get(operand.getContext(), llvm::to_vector(table.getValues<float>()));
  bool fits = elementOf(found.codes).isUnsignedInteger(8) && found.range().most < kLevels;
  return fits ? std::optional(found) : std::nullopt;
}

std::optional<Dequantized> Dequantized::match(Value operand) {
  Dequantized found;
  found.operand = operand;
  Value x = behindViews(operand);
  if (auto product = mapOf(x, Function::Mul); product && elementOf(x).isF32()) {
    found.scale = product.getInputs()[1];
    x = product.getInputs()[0];
  } else if (!elementOf(x).isSignlessInteger(32)) {
    return std::nullopt;
  }
  x = beforeWidening(x);
  if (auto difference = mapOf(x, Function::Sub); difference && !elementOf(x).isInteger(8)) {
    found.zero = difference.getInputs()[1];
    x = beforeWidening(difference.getInputs()[0]);
  }
  found.codes = x;
  return elementOf(x).isInteger(8) ? std::optional(found) : std::nullopt;
}

Range Dequantized::range() const {
  auto decode = behindViews(codes).getDefiningOp<graph::DecodeOp>();
  int64_t count = int64_t{1} << (decode ? decode.getEncoding().getBits() : 8);
  return elementOf(codes).isUnsignedInteger() ? Range{0, count - 1} : Range{-count / 2, count / 2 - 1};
}

Value Dequantized::viewed(GraphBuilder &b, Value tensor) const { return applyViews(b, operand, tensor); }

Value Dequantized::table(GraphBuilder &b, Value parameter, ArrayRef<Dim> index, Axis rows, Axis columns) const {
  Element source = skipViews({parameter, skipViews({operand, Index(index)}).index});
  source = skipViews({beforeWidening(source.tensor), source.index});
  Dim start = offsetOf(source.index, shapeOf(source.tensor));
  auto takeStep = [&](Axis &axis) {
    std::optional<Dim> step = axis.index != 0 && start.uses(axis.index) ? start.coefficientOf(axis.index) : Dim(0);
    int64_t known = step.value_or(0).constant().value_or(0);
    start = start - known * axis.index;
    axis.size = known == 0 ? 1 : axis.size;
    return known;
  };
  int64_t rowStep = takeStep(rows), columnStep = takeStep(columns);
  if (rowStep < 0 || columnStep < 0 || !start.constant())
    return {};
  Dim count = typeOf(source.tensor).getNumElements();
  if (rowStep == 0 || columnStep == 0) {
    Value line = b.slice(b.reshape(source.tensor, count), start, rows.size * columns.size,
                         Dim(std::max<int64_t>(rowStep + columnStep, 1)));
    return b.reshape(line, {rows.size, columns.size});
  }
  bool isTransposed = rowStep < columnStep;
  if (isTransposed) {
    std::swap(rows, columns);
    std::swap(rowStep, columnStep);
  }
  if (mod(count, rowStep) != 0 || !provablyLessEqual(start + (columns.size - 1) * columnStep + 1, rowStep))
    return {};
  Value matrix = b.slice(b.reshape(source.tensor, {floorDiv(count, rowStep), rowStep}), {0, start},
                         {rows.size, columns.size}, {1, columnStep});
  return isTransposed ? b.transpose(matrix, {1, 0}) : matrix;
}

Value combine(GraphBuilder &b, Function function, Value x, Value y) {
  Shape shape(shapeOf(rankOf(x) >= rankOf(y) ? x : y));
  for (auto [size, other] : llvm::zip(llvm::reverse(shape), llvm::reverse(shapeOf(rankOf(x) >= rankOf(y) ? y : x))))
    size = size == 1 ? other : size;
  return b.map(function, {b.broadcast(x, shape), b.broadcast(y, shape)});
}

Value padTo(GraphBuilder &b, Value x, ArrayRef<Dim> last) {
  Shape shape(shapeOf(x).drop_back(last.size()));
  llvm::append_range(shape, last);
  return b.pad(x, b.full(elementOf(x), {}, 0), Shape(shape.size(), 0), shape);
}

std::optional<std::pair<double, double>> extremesOf(Value tensor) {
  if (!dependsOnConstantsAlone(tensor))
    return std::nullopt;
  std::vector<double> values = interpreter::readAll<double>(evaluateConstant(tensor));
  if (values.empty() || llvm::any_of(values, [](double value) { return std::isnan(value); }))
    return std::nullopt;
  auto [least, most] = std::ranges::minmax(values);
  return std::pair(least, most);
}

} // namespace pliant
