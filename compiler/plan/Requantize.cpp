#include "compiler/plan/Requantize.h"

#include "compiler/analysis/Bytes.h"
#include "compiler/ir/Plan.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"
#include "compiler/plan/Dequantized.h"
#include "compiler/rewrite/Cleanup.h"
#include "compiler/rewrite/Encodings.h"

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
    Quantize found{round.getInputs()[0], zero, least - zero, least - zero + UINT8_MAX};
    while (found.absorbMap()) {
    }
    return found;
  }

  /// The quotient is `input * factor`, kept between `least` and `most`.
  Value input;
  double zero, least, most;
  float factor = 1;

private:
  /// Takes in a positive scale, or the limit of an activation such as Relu.
  bool absorbMap() {
    auto map = input.getDefiningOp<graph::MapOp>();
    double number = map && input.hasOneUse() ? floatSplatOf(map.getInputs().back()).value_or(NAN) : NAN;
    if (std::isnan(number) || map.getInputs().size() != 2)
      return false;
    Function function = map.getFunction();
    auto scale = static_cast<float>(function == Function::Div ? factor / number : factor * number);
    if (function == Function::Max || function == Function::Min)
      (function == Function::Max ? least : most) = std::clamp<double>(scale, least, most);
    else if ((function == Function::Mul || function == Function::Div) && std::isnormal(scale) && scale > 0)
      factor = scale;
    else
      return false;
    input = map.getInputs().front();
    return true;
  }
};

/// A sum of tensors times constants, plus a constant.
class Affine {
public:
  Affine(GraphBuilder &b, bool isInner) : b(b), offset(number(0)), isInner(isInner) {}

  /// What `quantize` rounds, within its limits. Null unless it holds sums of bytes, or a pool of bytes, or adds bytes
  /// up.
  static Value clamped(GraphBuilder &b, const Quantize &quantize, bool isInner = false) {
    Affine sum(b, isInner);
    sum.add(quantize.input, sum.number(quantize.factor));
    if (!sum.hasSums && (isInner || !(sum.hasPool || sum.addsBytesAlone()))) {
      // They would count as readers of their codes.
      for (Operation *cast : sum.casts)
        cast->erase();
      return {};
    }
    Value total = sum.offset;
    for (auto [tensor, factor] : sum.terms)
      total = combine(b, Function::Add, combine(b, Function::Mul, tensor, factor), total);
    total = combine(b, Function::Max, total, sum.number(quantize.least));
    return combine(b, Function::Min, total, sum.number(quantize.most));
  }

private:
  Value number(double value) { return b.full(b.getF32Type(), {}, value); }

  bool addsBytesAlone() const {
    return terms.size() > 1 && llvm::all_of(llvm::make_first_range(terms), isWidenedBytes);
  }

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

  /// `isShared` says whether others read something between `x` and the sum.
  void add(Value x, Value factor, bool isShared = false) {
    isShared |= !x.hasOneUse();
    auto map = x.getDefiningOp<graph::MapOp>();
    if (Value constant = constantOf(x))
      return addConstant(constant, factor);
    if (auto window = x.getDefiningOp<graph::WindowOp>(); window && x.hasOneUse() && addPool(window, factor))
      return;
    // What others read too is computed anyway, unless it is only bytes made wide.
    if (!map || (!x.hasOneUse() && !Dequantized::match(x) && !isWidenedBytes(x)) || ++visited > kMostMaps)
      return addTerm(x, factor);
    Value first = map.getInputs().front(), constant = constantOf(map.getInputs().back());
    bool isFloat = elementOf(x).isF32();
    if (Function function = map.getFunction();
        isFloat && constant && (function == Function::Mul || function == Function::Div))
      return add(first, combine(b, function, factor, constant), isShared);
    if (isFloat && map.getFunction() == Function::Add) {
      // Sums that were never bytes go first, so that the other side's codes stay bytes.
      Value second = map.getInputs().back();
      if (comesFromSums(second) && !comesFromSums(first))
        std::swap(first, second);
      add(first, factor);
      return add(second, factor);
    }
    if (auto codes = mapOf(first, Function::Cast);
        map.getFunction() == Function::Sub && constant && codes && elementOf(codes.getInputs()[0]).isInteger(8)) {
      addConstant(b.map(Function::Neg, constant), factor);
      return add(first, factor, isShared);
    }
    if (map.getFunction() == Function::Cast && elementOf(first).isInteger(8))
      return isShared ? addTerm(first, factor) : addCodes(first, factor);
    if (map.getFunction() == Function::Cast && isFloat && elementOf(first).isSignlessInteger(32))
      return add(first, factor, isShared);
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
    Value wide = b.convert(x, b.getF32Type());
    terms.emplace_back(wide, factor);
    if (wide != x)
      casts.push_back(wide.getDefiningOp());
  }

  static bool comesFromSums(Value x) {
    for (int64_t length = 0; length < kMostMaps && !elementOf(x).isInteger(8); ++length) {
      if (!llvm::isa_and_present<graph::MapOp, graph::ReshapeOp>(x.getDefiningOp()))
        break;
      x = x.getDefiningOp()->getOperand(0);
    }
    return sumsCodes(x.getDefiningOp());
  }

  static constexpr int64_t kMostMaps = 32;

  GraphBuilder &b;
  SmallVector<std::pair<Value, Value>> terms;
  SmallVector<Operation *> casts; ///< Those that terms have needed.
  Value offset;
  bool isInner;
  int64_t visited = 0;
  bool hasSums = false, hasPool = false;
};

} // namespace

Value bitsOfNearest(GraphBuilder &b, Value x) {
  return bitcast(b, withNumber(b, Function::Add, x, kRoundingAddend), b.getI32Type());
}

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
    cast->setOperand(0, combine(b, Function::Add, bitsOfNearest(b, inside), b.full(b.getI32Type(), {}, zero)));
  }
  removeRedundantOps(main);
}

} // namespace pliant
