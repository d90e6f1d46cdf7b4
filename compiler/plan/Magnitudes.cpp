#include "compiler/plan/Magnitudes.h"

#include "compiler/analysis/Bytes.h"
#include "compiler/analysis/Pivots.h"
#include "compiler/analysis/Signature.h"
#include "compiler/analysis/Splat.h"
#include "compiler/analysis/Stencils.h"
#include "compiler/interpret/Elements.h"
#include "compiler/interpret/Interpreter.h"
#include "compiler/ir/HalfTypes.h"
#include "compiler/ir/Symbols.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace pliant {
namespace {

using graph::Function;
using enum Magnitude;

/// bf16 holds the integers up to here.
constexpr float kMostModest = 256;
/// The smallest addend with which models hide a key. f16 ends at 65504.
constexpr float kLeastExtreme = 10000;
/// Below this, f16 has fewer and fewer digits.
constexpr float kLeastNormal = 0x1p-14F;
/// Shorter sums gain nothing, and tend to hold positions, angles or coordinates.
constexpr int64_t kLeastTerms = 16;

/// An attention's scores never lie in memory.
mlir::OperandRange factorsOf(Operation *product) {
  return isa<graph::AttentionOp>(product) ? product->getOperands().slice(1, 1) : product->getOperands();
}

/// That of a number whose absolute value is `peak`.
Magnitude ofPeak(double peak) { return peak <= kMostModest ? Modest : peak < kLeastExtreme ? Unknown : Extreme; }

std::vector<double> numbersIn(Value constant) {
  return interpreter::readAll<double>(evaluateConstant(behindViews(constant)));
}

bool isNeverPositive(Value x) { return mapOf(operandOfMap(x, Function::Neg, 0), Function::Abs) != nullptr; }

} // namespace

SmallVector<Handover> handoversOf(Operation *op) {
  SmallVector<Handover> all;
  if (!isa<graph::WhileOp, graph::YieldOp>(op))
    return all;
  Operation *holder = isa<graph::YieldOp>(op) ? op->getParentOp() : op;
  for (auto [from, to] : llvm::zip(op->getOperands(), holder->getResults()))
    all.push_back({from, to});
  for (auto [from, to] : llvm::zip(op->getOperands(), holder->getRegion(0).getArguments()))
    all.push_back({from, to});
  return all;
}

Value testedForSign(Value truth) {
  for (Function comparison : {Function::Less, Function::LessEqual})
    if (graph::MapOp map = mapOf(truth, comparison))
      for (unsigned side : {0, 1})
        if (floatSplatOf(map.getInputs()[side]) == 0.0)
          return map.getInputs()[1 - side];
  return {};
}

Magnitudes::Magnitudes(mlir::func::FuncOp function, const llvm::DenseSet<Value> &constants) : constants(constants) {
  // What a loop carries reaches ops that have been visited already.
  for (bool hasGrown = true; std::exchange(hasGrown, false);)
    function.getBody().walk([&](Operation *op) {
      for (auto [from, to] : handoversOf(op))
        if (elementOf(to).isF32() && of(from) == Extreme)
          hasGrown |= magnitudes.try_emplace(to, Extreme).second;
      if (op->getNumResults() != 1 || !mlir::isPure(op) || isa<graph::SymbolOp>(op) || isConstant(op->getResult(0)))
        return;
      Value result = op->getResult(0);
      const Role role = findRole(op);
      roles[result] = role;
      if (elementOf(result).isF32())
        magnitudes.insert_or_assign(result, find(op));
    });
}

bool Magnitudes::isConstant(Value value) const {
  Value source = behindViews(value);
  return constants.contains(source) || denseOf(source);
}

float Magnitudes::peakOf(Value constant) {
  constant = behindViews(constant);
  if (auto known = peaks.find(constant); known != peaks.end())
    return known->second;
  // Without their signs, floats are ordered as their bits are, and NaNs come last.
  const Array array = evaluateConstant(constant);
  uint32_t peak = 0;
  for (std::span<const std::byte> rest = array.bytes(); !rest.empty(); rest = rest.subspan(sizeof peak)) {
    uint32_t bits = 0;
    std::memcpy(&bits, rest.data(), sizeof bits);
    peak = std::max(peak, bits & INT32_MAX);
  }
  return peaks[constant] = std::bit_cast<float>(std::min(peak, std::bit_cast<uint32_t>(INFINITY)));
}

Magnitude Magnitudes::of(Value value) {
  // The model itself has rounded it.
  if (isHalf(elementOf(value)))
    return Activation;
  if (!elementOf(value).isF32())
    return elementOf(value).isInteger(1) ? Modest : Unknown;
  if (!isConstant(value))
    return magnitudes.lookup_or(value, Unknown);
  return ofPeak(peakOf(value));
}

Magnitude Magnitudes::ofFactor(Value value) {
  const bool vanishes =
      elementOf(value).isF32() && isConstant(value) && peakOf(value) > 0 && peakOf(value) < kLeastNormal;
  return vanishes ? Extreme : of(value);
}

bool Magnitudes::readsActivation(Operation *product) {
  return llvm::any_of(factorsOf(product), [&](Value factor) { return of(factor) == Activation; });
}

bool Magnitudes::mayRound(Operation *product) {
  if (!elementOf(product->getResult(0)).isF32() || isDepthwise(product) ||
      llvm::any_of(factorsOf(product), [&](Value factor) { return ofFactor(factor) == Extreme; }))
    return false;
  const Dim length = isa<graph::AttentionOp>(product) ? shapeOf(product->getResult(0)).back() : termsOf(product);
  return readsActivation(product) || !provablyLessEqual(length, kLeastTerms - 1);
}

Magnitudes::Role Magnitudes::findRole(Operation *op) const {
  if (isa<graph::ReduceOp>(op) || isPivot(op->getResult(0)))
    return Role::Statistic;
  if (isView(op))
    return roles.lookup(op->getOperand(0));
  auto map = dyn_cast<graph::MapOp>(op);
  if (!map)
    return Role::Element;
  // A mean divides by a size.
  auto isSize = [](Value input) { return behindViews(input).getDefiningOp<graph::DimsOp>() != nullptr; };
  Role role = Role::Element;
  for (Value input : map.getInputs()) {
    if (!isStatistic(input) && !isConstant(input) && !isSize(input))
      return Role::Element;
    role = std::max(role, roles.lookup(input));
  }
  Value last = map.getInputs().back();
  const bool inverts =
      map.getFunction() == Function::Div
          ? isStatistic(last) && !isStatistic(map.getInputs()[0])
          : map.getFunction() == Function::Pow && role != Role::Element && floatSplatOf(last).value_or(0) < 0;
  return inverts ? Role::Reciprocal : role;
}

Magnitude Magnitudes::ofOperands(Operation *op) {
  Magnitude magnitude = Modest;
  for (Value operand : op->getOperands())
    if (elementOf(operand).isFloat())
      magnitude = std::max(magnitude, of(operand));
  return magnitude;
}

Magnitude Magnitudes::find(Operation *op) {
  if (auto map = dyn_cast<graph::MapOp>(op))
    return ofMap(map);
  if (isa<graph::MatmulOp, graph::ConvOp, graph::AttentionOp>(op))
    return ofContraction(op);
  auto combiner = op->getAttrOfType<graph::CombinerAttr>("combiner");
  if (combiner && combiner.getValue() == graph::Combiner::Product)
    return Extreme;
  // A window has few elements.
  const bool totals = combiner && combiner.getValue() == graph::Combiner::Sum && !isa<graph::WindowOp>(op);
  return std::max(ofOperands(op),
                  totals || isa<graph::IotaOp, graph::DimsOp, graph::UnpackOp, graph::ForestOp>(op) ? Unknown : Modest);
}

Magnitude Magnitudes::ofContraction(Operation *op) {
  if (llvm::any_of(factorsOf(op), [&](Value factor) { return ofFactor(factor) == Extreme; }))
    return Extreme;
  return mayRound(op) || readsActivation(op) ? Activation : Unknown;
}

Magnitude Magnitudes::ofMap(graph::MapOp map) {
  Value x = map.getInputs().front();
  switch (map.getFunction()) {
  case Function::Cast:
    return isWidenedBytes(map) ? Activation : of(x);
  case Function::Bitcast:
    return Unknown;
  case Function::Sin:
  case Function::Cos:
    return Modest;
  case Function::Tanh:
  case Function::Erf:
    return Activation;
  case Function::Exp:
    return isNeverPositive(x) ? Modest : Extreme;
  case Function::Log:
    return Unknown;
  case Function::Sqrt:
    return isStatistic(x) ? of(x) : std::min(of(x), Unknown);
  case Function::Pow:
    return Extreme;
  case Function::Add:
  case Function::Sub:
    return ofSum(map);
  case Function::Mul:
    return ofProduct(map);
  case Function::Div:
    return ofQuotient(map);
  case Function::Min:
  case Function::Max:
    return ofExtremum(map);
  case Function::Select:
    return ofChoice(map);
  default:
    return ofOperands(map);
  }
}

Magnitude Magnitudes::ofSum(graph::MapOp map) {
  auto varies = [&](Value term) { return !isStatistic(term) && !isConstant(term); };
  if (llvm::all_of(map.getInputs(), varies) &&
      llvm::any_of(map.getInputs(), [&](Value term) { return normalized.contains(behindViews(term)); })) {
    streams.insert(map);
    return std::max(ofOperands(map), Unknown);
  }
  // A row less its mean is no larger than it was. Nor is one that a norm has scaled, and now shifts.
  Value x = map.getInputs()[0], y = map.getInputs()[1];
  const bool centres = varies(x) && isStatistic(y) && (of(y) != Extreme || roles.lookup(y) == Role::Reciprocal);
  return centres ? of(x) : ofOperands(map);
}

Magnitude Magnitudes::ofExtremum(graph::MapOp map) {
  Value x = map.getInputs()[0], bound = map.getInputs()[1];
  if (isConstant(x))
    std::swap(x, bound);
  if (!isConstant(bound))
    return ofOperands(map);
  // A clip's bounds are often the largest floats. Only one on the far side of 0 can make the result larger.
  const double side = map.getFunction() == Function::Max ? 1 : -1;
  Magnitude magnitude = of(x);
  for (double each : numbersIn(bound))
    magnitude = std::max(magnitude, ofPeak(side * each));
  return magnitude;
}

Magnitude Magnitudes::noteNorm(graph::MapOp map, Value row) {
  if (isStatistic(map))
    return Extreme;
  norms.insert(map);
  auto centring = [&](Value value) {
    graph::MapOp difference = mapOf(value, Function::Sub);
    return difference && isStatistic(difference.getInputs()[1]) ? difference : nullptr;
  };
  for (row = behindViews(row); graph::MapOp difference = centring(row);)
    row = behindViews(difference.getInputs()[0]);
  normalized.insert(row);
  return Activation;
}

Magnitude Magnitudes::ofProduct(graph::MapOp map) {
  Value x = map.getInputs()[0], y = map.getInputs()[1];
  for (auto [row, factor] : {std::pair(x, y), std::pair(y, x)}) {
    if (roles.lookup(factor) == Role::Reciprocal && of(factor) == Extreme)
      return noteNorm(map, row);
    if (of(row) != Activation)
      continue;
    // Quantised weights are as large as their greatest code makes them.
    if (ofFactor(factor) == Extreme ||
        (isConstant(factor) && ofPeak(peakOf(factor) * UINT8_MAX) == Extreme && dependsOnConstantsAlone(row)))
      return Extreme;
  }
  return x == y && !mapOf(x, Function::Sin) && !mapOf(x, Function::Cos) ? Extreme : ofOperands(map);
}

Magnitude Magnitudes::ofQuotient(graph::MapOp map) {
  Value x = map.getInputs()[0], y = map.getInputs()[1];
  if (isConstant(y)) {
    Magnitude magnitude = of(x);
    for (double each : numbersIn(y))
      magnitude = std::max(magnitude, ofPeak(1 / std::abs(each)));
    return magnitude;
  }
  if (of(y) != Extreme)
    return std::max(of(x), Unknown);
  if (isStatistic(y))
    return noteNorm(map, x);
  // A sigmoid, in one spelling or another.
  return of(x) == Unknown ? Unknown : Activation;
}

bool Magnitudes::isCurveOf(Value value, Value x) {
  while (value != x) {
    auto map = value.getDefiningOp<graph::MapOp>();
    if (!map)
      return false;
    auto varying =
        llvm::filter_to_vector(map.getInputs(), [&](Value each) { return !isConstant(each) || of(each) != Modest; });
    if (varying.size() != 1)
      return false;
    value = varying[0];
  }
  return true;
}

Magnitude Magnitudes::ofChoice(graph::MapOp map) {
  // An ELU takes its exponential only where that is small.
  Value tested = testedForSign(map.getInputs()[0]);
  if (!tested)
    return ofOperands(map);
  Value negative = map.getInputs()[1], positive = map.getInputs()[2];
  if (map.getInputs()[0].getDefiningOp()->getOperand(0) != tested)
    std::swap(negative, positive);
  return positive == tested && isCurveOf(negative, tested) ? of(tested) : ofOperands(map);
}

} // namespace pliant
