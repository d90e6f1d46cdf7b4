// With unsigned codes a and signed codes w, whose zero points are y and z, a sum of k steps is
//
//   sum (a - y)(w - z)  =  sum a*w  -  y*(sum w - k*z)  -  z*sum a
//
// which holds in wrapping integers too. Codes of the other sign have their top bit flipped, and their zero point moved.
//
// A depthwise convolution has no run of bytes to add up in one instruction. It multiplies the centred codes in f32
// lanes, which hold its short sums exactly and take one instruction for each tap.
#include "compiler/plan/ByteProducts.h"

#include "compiler/analysis/Stencils.h"
#include "compiler/ir/Encoding.h"
#include "compiler/ir/Plan.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"
#include "compiler/plan/Dequantized.h"
#include "compiler/plan/Layout.h"
#include "compiler/plan/Requantize.h"
#include "compiler/rewrite/Cleanup.h"

#include "llvm/ADT/MapVector.h"

namespace pliant {
namespace {

using graph::Function;

/// From signed bytes to unsigned ones that are 128 more, or back.
Value flipSign(GraphBuilder &b, Value codes) {
  Type unsignedByte = b.getIntegerType(8, false);
  auto as = [&](Type element, Value x) {
    return elementOf(x) == element ? x
                                   : b.make<graph::MapOp>(element, shapeOf(x), Function::Bitcast, mlir::ValueRange(x));
  };
  Value flipped = b.map(Function::Xor, {as(unsignedByte, codes), b.full(unsignedByte, shapeOf(codes), 128)});
  return as(elementOf(codes) == unsignedByte ? b.getI8Type() : unsignedByte, flipped);
}

/// An operand with the sign that a byte product wants. Its zero point and scale broadcast to the product's result.
struct Side {
  Value codes;
  Value zero; ///< i32. Null if it is 0.
  Value scale;
};

class Rewriter {
public:
  /// The unsigned form of each tensor of signed codes.
  using Flipped = llvm::MapVector<Value, Value>;

  Rewriter(Operation *op, Flipped &flipped) : op(op), conv(dyn_cast<graph::ConvOp>(op)), b(op), flipped(flipped) {}

  /// Null if it does not apply.
  Value rewrite() {
    Value result = op->getResult(0), weights = op->getOperand(1);
    ArrayRef<Dim> inner = conv ? shapeOf(weights).drop_back() : shapeOf(weights).drop_back().take_back();
    int64_t steps = product(inner).constant().value_or(0), groups = conv ? conv.getGroupsAttr().getInt() : 1;
    if (conv && Stencil::match(conv))
      return rewriteDepthwise(steps);
    if (steps == 0 || (groups > 1 && mod(inner.back(), kBytesInWord) != 0))
      return {};
    // Floats do not wrap. And a product of two activations may be part of an attention.
    constexpr int64_t kMostSteps = INT32_MAX / (UINT8_MAX * UINT8_MAX);
    if (elementOf(result).isFloat() && (steps > kMostSteps || !dependsOnConstantsAlone(weights)))
      return {};
    std::optional<Side> right = sideOf(1), left = right ? sideOf(0) : std::nullopt;
    if (!left || (groups > 1 && right->zero))
      return {};

    Value input = conv && left->zero ? padWithZeroPoint(*left) : left->codes, sums = multiply(input, right->codes);
    if (left->zero) {
      Value centred = sumsOfColumns(right->codes, steps);
      if (right->zero)
        centred =
            combine(b, Function::Sub, centred,
                    combine(b, Function::Mul, right->zero, b.full(b.getI32Type(), {}, static_cast<double>(steps))));
      sums = combine(b, Function::Sub, sums, combine(b, Function::Mul, left->zero, centred));
    }
    if (right->zero)
      sums = combine(b, Function::Sub, sums, combine(b, Function::Mul, sumsOfRows(input), right->zero));
    return scaled(sums, *left, *right);
  }

private:
  Value rewriteDepthwise(int64_t taps) {
    constexpr int64_t kMostTaps = (1 << 24) / (UINT8_MAX * UINT8_MAX);
    std::optional<Side> right = taps <= kMostTaps ? sideOf(1) : std::nullopt, left = right ? sideOf(0) : std::nullopt;
    if (!left)
      return {};
    auto centred = [&](const Side &side) {
      Value wide = b.convert(side.codes, b.getF32Type());
      return side.zero ? combine(b, Function::Sub, wide, b.convert(side.zero, b.getF32Type())) : wide;
    };
    Value input = centred(*left), filter = centred(*right);
    Value sums = b.make<graph::ConvOp>(b.getF32Type(), shapeOf(conv), input, filter, conv.getStrides(),
                                       conv.getDilations(), low(), conv.getGroups(), nullptr, nullptr);
    // A cast would spend several instructions on saturating.
    if (!left->scale && taps <= kMostTaps / 4)
      sums = combine(b, Function::Sub, bitsOfNearest(b, sums), bitsOfNearest(b, b.full(b.getF32Type(), {}, 0)));
    return scaled(sums, *left, *right);
  }

  /// In the type of the op's result.
  Value scaled(Value sums, const Side &left, const Side &right) {
    sums = b.convert(sums, elementOf(op->getResult(0)));
    return left.scale ? combine(b, Function::Mul, sums, combine(b, Function::Mul, left.scale, right.scale)) : sums;
  }

  std::optional<Side> sideOf(unsigned number) {
    Value operand = op->getOperand(number);
    std::optional<Dequantized> found = Dequantized::match(operand);
    if (!found)
      return std::nullopt;
    Index index = loopIndex(shapeOf(operand));
    Dequantized::Axis rows, columns;
    if (number == 1)
      columns = {index.back(), shapeOf(operand).back()};
    else if (!conv)
      rows = {index.end()[-2], shapeOf(operand).end()[-2]};
    Value zero = found->zero ? found->table(b, found->zero, index, rows, columns) : b.full(b.getI32Type(), {1, 1}, 0);
    Value scale = found->scale ? found->table(b, found->scale, index, rows, columns) : nullptr;
    if (!zero || (found->scale && !scale) || !isCode(zero, elementOf(found->codes)))
      return std::nullopt;

    Side side{found->codes, b.convert(zero, b.getI32Type()), scale ? b.convert(scale, b.getF32Type()) : nullptr};
    if (elementOf(side.codes).isUnsignedInteger() != (number == 0)) {
      side.codes = number == 0 ? unsignedFormOf(side.codes) : flipSign(b, side.codes);
      side.zero = combine(b, Function::Add, side.zero, b.full(b.getI32Type(), {}, number == 0 ? 128 : -128));
    }
    side.codes = found->viewed(b, side.codes);
    if (extremesOf(side.zero) == std::pair(0.0, 0.0))
      side.zero = nullptr;
    return side;
  }

  /// Whether a zero point is a value that the codes can have.
  static bool isCode(Value zero, Type element) {
    if (elementOf(zero) == element)
      return true;
    auto extremes = elementOf(zero).isInteger() ? extremesOf(zero) : std::nullopt;
    double least = element.isUnsignedInteger() ? 0 : INT8_MIN;
    return extremes && extremes->first >= least && extremes->second <= least + UINT8_MAX;
  }

  /// It follows the op that makes the codes, so that one kernel can do both.
  Value unsignedFormOf(Value codes) {
    Operation *source = codes.getDefiningOp();
    if (!llvm::isa_and_present<graph::MapOp>(source))
      return flipSign(b, codes);
    if (!flipped.contains(codes)) {
      GraphBuilder after(source);
      after.setInsertionPointAfter(source);
      flipped[codes] = flipSign(after, codes);
    }
    return flipped[codes];
  }

  /// A convolution pads with the code 0, but the source with the value 0.
  Value padWithZeroPoint(const Side &input) {
    Reach reach(conv);
    if (llvm::all_of(reach.low, [](Dim size) { return size == 0; }) &&
        llvm::equal(reach.shape, shapeOf(input.codes), provablyLessEqual))
      return input.codes;
    isPadded = true;
    return b.pad(input.codes, b.convert(b.reshape(input.zero, {}), elementOf(input.codes)), reach.low, reach.shape);
  }

  Value multiply(Value left, Value right) {
    Dim depth = shapeOf(right).end()[-2], more = roundUp(depth, kBytesInWord) - depth;
    left = padTo(b, left, {shapeOf(left).back() + more});
    right = padTo(b, right, {depth + more, shapeOf(right).back()});
    if (!conv)
      return b.matmul(left, right);
    Shape shape(shapeOf(conv));
    shape.back() = shapeOf(right).back();
    return b.make<graph::ConvOp>(b.getI32Type(), shape, left, right, conv.getStrides(), conv.getDilations(), low(),
                                 conv.getGroups(), nullptr, nullptr);
  }

  Shape low() { return isPadded ? Shape(conv.getLow().size(), 0) : Shape(conv.getLow()); }

  /// For a convolution, each pixel's channels are added up once, and not for every tap that reads them.
  Value sumsOfRows(Value codes) {
    Shape column(shapeOf(op->getOperand(1)));
    column.back() = 1;
    if (!conv)
      return multiply(codes, b.full(b.getI8Type(), column, 1));
    Value pixels = b.reduce(graph::Combiner::Sum, b.convert(codes, b.getI32Type()), rankOf(codes) - 1);
    SmallVector<int64_t> taps{1}, strides{1}, dilations{1};
    Shape before{0}, shape(shapeOf(conv).drop_back());
    for (Dim size : ArrayRef(column).drop_back(2))
      taps.push_back(*size.constant());
    llvm::append_range(strides, conv.getStrides());
    llvm::append_range(dilations, conv.getDilations());
    llvm::append_range(before, low());
    Value sums =
        b.make<graph::WindowOp>(b.getI32Type(), shape, graph::Combiner::Sum,
                                b.reshape(pixels, shapeOf(pixels).drop_back()), taps, strides, dilations, before);
    shape.push_back(1);
    return b.reshape(sums, shape);
  }

  Value sumsOfColumns(Value weights, int64_t steps) {
    Shape shape = conv ? Shape{steps, shapeOf(weights).back()} : Shape(shapeOf(weights));
    Value matrix = padTo(b, b.reshape(weights, shape), {roundUp(steps, kBytesInWord), shape.back()});
    shape.end()[-2] = 1;
    shape.back() = roundUp(steps, kBytesInWord);
    return b.matmul(b.full(b.getIntegerType(8, false), shape, 1), matrix);
  }

  Operation *op;
  graph::ConvOp conv;
  GraphBuilder b;
  Flipped &flipped;
  bool isPadded = false;
};

} // namespace

void multiplyBytes(mlir::ModuleOp module) {
  mlir::func::FuncOp main = mainOf(module);
  SmallVector<Operation *> products;
  main.walk([&](Operation *op) {
    if (isa<graph::MatmulOp, graph::ConvOp>(op) && wantedDevice(op) == Device::Cpu &&
        llvm::all_of(op->getOperands(), [](Value operand) { return Dequantized::match(operand).has_value(); }))
      products.push_back(op);
  });
  if (products.empty())
    return;
  Rewriter::Flipped flipped;
  for (Operation *op : products)
    if (Value result = Rewriter(op, flipped).rewrite())
      op->getResult(0).replaceAllUsesWith(result);
  // Whatever else dequantises signed codes reads the unsigned ones too, so that only those are stored.
  for (auto [codes, form] : flipped)
    for (mlir::OpOperand &use : llvm::make_early_inc_range(codes.getUses()))
      if (auto map = dyn_cast<graph::MapOp>(use.getOwner()); map && map.getFunction() == Function::Cast) {
        GraphBuilder b(map);
        use.set(flipSign(b, form));
      }
  removeRedundantOps(main);
}

} // namespace pliant
