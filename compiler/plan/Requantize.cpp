#include "compiler/plan/Requantize.h"

#include "compiler/ir/Encoding.h"
#include "compiler/ir/Plan.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"
#include "compiler/plan/Dequantized.h"
#include "compiler/rewrite/Cleanup.h"

namespace pliant {
namespace {

using graph::Function;

/// `cast(round(quotient) + zero)`, to a byte.
struct Quantize {
  static std::optional<Quantize> match(Value codes) {
    auto cast = mapOf(codes, Function::Cast);
    if (!cast || !elementOf(codes).isInteger(8) || !elementOf(cast.getInputs()[0]).isF32())
      return std::nullopt;
    Value x = cast.getInputs()[0];
    double zero = 0, least = elementOf(codes).isUnsignedInteger() ? 0 : INT8_MIN;
    if (auto sum = mapOf(x, Function::Add)) {
      zero = floatSplatOf(sum.getInputs()[1]).value_or(NAN);
      x = sum.getInputs()[0];
    }
    auto round = mapOf(x, Function::Round);
    if (!round || zero != std::clamp(std::round(zero), least, least + UINT8_MAX))
      return std::nullopt;
    return Quantize{round.getInputs()[0], zero, least - zero};
  }

  Value quotient;
  double zero, least; ///< The latter of the quotient.
};

/// A sum of tensors times constants, plus a constant.
class Affine {
public:
  Affine(GraphBuilder &b, bool isInner) : b(b), offset(number(0)), isInner(isInner) {}

  /// What `quantize` rounds, within its limits. Null unless sums of bytes are in it, or a pool of them.
  static Value clamped(GraphBuilder &b, const Quantize &quantize, bool isInner = false) {
    Affine sum(b, isInner);
    sum.add(quantize.quotient, sum.number(1));
    if (!sum.hasSums && (isInner || !sum.hasPool))
      return {};
    Value total = sum.offset;
    for (auto [tensor, factor] : sum.terms)
      total = combine(b, Function::Add, combine(b, Function::Mul, tensor, factor), total);
    total = combine(b, Function::Max, total, sum.number(quantize.least));
    return combine(b, Function::Min, total, sum.number(quantize.least + UINT8_MAX));
  }

private:
  Value number(double value) { return b.full(b.getF32Type(), {}, value); }

  /// Without its broadcast.
  Value constantOf(Value value) {
    if (auto transpose = value.getDefiningOp<graph::TransposeOp>()) {
      Value input = constantOf(transpose.getInput());
      return input ? b.transpose(input, transpose.getPermutation()) : nullptr;
    }
    auto broadcast = value.getDefiningOp<graph::BroadcastOp>();
    value = broadcast ? broadcast.getInput() : value;
    return (broadcast && dependsOnConstantsAlone(value)) || value.getDefiningOp<graph::ConstantOp>()
               ? b.convert(value, b.getF32Type())
               : nullptr;
  }

  void addConstant(Value constant, Value factor) {
    offset = combine(b, Function::Add, offset, combine(b, Function::Mul, constant, factor));
  }

  void add(Value x, Value factor) {
    auto map = x.getDefiningOp<graph::MapOp>();
    if (Value constant = constantOf(x))
      return addConstant(constant, factor);
    if (auto window = x.getDefiningOp<graph::WindowOp>(); window && x.hasOneUse() && addPool(window, factor))
      return;
    // What others read too is computed anyway, unless it is only bytes made wide.
    if (!map || (!x.hasOneUse() && !Dequantized::match(x)) || ++visited > kMostMaps)
      return addTerm(x, factor);
    Value first = map.getInputs().front(), constant = constantOf(map.getInputs().back());
    bool isFloat = elementOf(x).isF32();
    if (Function function = map.getFunction();
        isFloat && constant && (function == Function::Mul || function == Function::Div))
      return add(first, combine(b, function, factor, constant));
    if (isFloat && map.getFunction() == Function::Add) {
      add(first, factor);
      return add(map.getInputs().back(), factor);
    }
    if (auto codes = mapOf(first, Function::Cast);
        map.getFunction() == Function::Sub && constant && codes && elementOf(codes.getInputs()[0]).isInteger(8)) {
      addConstant(b.map(Function::Neg, constant), factor);
      return add(first, factor);
    }
    if (map.getFunction() == Function::Cast && elementOf(first).isInteger(8))
      return addCodes(first, factor);
    if (map.getFunction() == Function::Cast && isFloat && elementOf(first).isSignlessInteger(32))
      return add(first, factor);
    addTerm(x, factor);
  }

  /// The codes of one product, as before a residual sum, need never be bytes: its epilogue goes on with them.
  void addCodes(Value codes, Value factor) {
    std::optional<Quantize> quantize = Quantize::match(codes);
    Value inner =
        quantize && codes.hasOneUse() && !hasSums && !isInner ? clamped(b, *quantize, /*isInner=*/true) : nullptr;
    if (!inner)
      return addTerm(codes, factor);
    hasSums = true;
    addConstant(number(quantize->zero), factor);
    terms.emplace_back(b.map(Function::Round, inner), factor);
  }

  /// With a positive scale, the greatest value is that of the greatest code.
  bool addPool(graph::WindowOp window, Value factor) {
    std::optional<Dequantized> input = Dequantized::match(window.getInput());
    if (window.getCombiner() != graph::Combiner::Max || !input || !input->scale ||
        !(floatSplatOf(input->scale) > 0.0) || (input->zero && !splatOf(input->zero)) ||
        isView(window.getInput().getDefiningOp()))
      return false;
    factor = combine(b, Function::Mul, factor, number(*floatSplatOf(input->scale)));
    if (input->zero)
      addConstant(number(-extremesOf(behindViews(input->zero))->first), factor);
    addTerm(b.make<graph::WindowOp>(elementOf(input->codes), shapeOf(window), window.getCombiner(), input->codes,
                                    window.getSizes(), window.getStrides(), window.getDilations(), window.getLow()),
            factor);
    return hasPool = true;
  }

  void addTerm(Value x, Value factor) {
    hasSums |= comesFromSums(x);
    terms.emplace_back(b.convert(x, b.getF32Type()), factor);
  }

  static bool comesFromSums(Value x) {
    for (int64_t length = 0; length < kMostMaps && !elementOf(x).isInteger(8); ++length) {
      if (!llvm::isa_and_present<graph::MapOp, graph::ReshapeOp>(x.getDefiningOp()))
        break;
      x = x.getDefiningOp()->getOperand(0);
    }
    return isByteProduct(x.getDefiningOp());
  }

  static constexpr int64_t kMostMaps = 32;

  GraphBuilder &b;
  SmallVector<std::pair<Value, Value>> terms;
  Value offset;
  bool isInner;
  int64_t visited = 0;
  bool hasSums = false, hasPool = false;
};

} // namespace

void foldRequantization(mlir::ModuleOp module) {
  mlir::func::FuncOp main = mainOf(module);
  SmallVector<graph::MapOp> casts;
  main.walk([&](graph::MapOp map) {
    if (Quantize::match(map) && wantedDevice(map) == Device::Cpu)
      casts.push_back(map);
  });
  // All are read while they are as the importer wrote them, from the last, and only then changed.
  SmallVector<std::tuple<graph::MapOp, Value, double>> folded;
  for (graph::MapOp cast : llvm::reverse(casts)) {
    GraphBuilder b(cast);
    Quantize quantize = *Quantize::match(cast);
    if (Value inside = Affine::clamped(b, quantize))
      folded.emplace_back(cast, inside, quantize.zero);
  }
  for (auto [cast, inside, zero] : folded) {
    GraphBuilder b(cast);
    // Adding this leaves the nearest integer in the lowest bits.
    Value rounded = combine(b, Function::Add, inside, b.full(b.getF32Type(), {}, 0x1.8p23));
    Value bits = b.make<graph::MapOp>(b.getI32Type(), shapeOf(cast), Function::Bitcast, mlir::ValueRange(rounded));
    cast->setOperand(0, combine(b, Function::Add, bits, b.full(b.getI32Type(), {}, zero)));
  }
  removeRedundantOps(main);
}

} // namespace pliant
