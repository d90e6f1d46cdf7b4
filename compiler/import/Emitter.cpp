#include "compiler/import/Emitter.h"

#include "compiler/analysis/Splat.h"
#include "compiler/import/Contents.h"
#include "compiler/import/InputSizes.h"
#include "compiler/interpret/Interpreter.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"
#include "compiler/support/UniqueName.h"

namespace pliant::importer {
namespace {

/// The longest list of sizes that a model may give, as for Split.
constexpr int64_t kMostKnownElements = 1024;
/// A tensor longer than this is data: it is neither replaced by its elements nor bound for the sake of another.
constexpr int64_t kMostShapeElements = 32;
/// Known values are replaced by literals node by node, so only chains from unbound data get this long.
constexpr int kDeepestChain = 64;

bool hasAtMost(Value value, int64_t elements) {
  return typeOf(value).getStaticShape() && typeOf(value).getNumElements().constant() <= elements;
}

bool isSmallConstant(Value value, int &budget) {
  Operation *op = value.getDefiningOp();
  --budget;
  return op && budget >= 0 && hasAtMost(value, kMostKnownElements) && mlir::isPure(op) && symbolsIn(op).empty() &&
         llvm::all_of(op->getOperands(), [&](Value operand) { return isSmallConstant(operand, budget); });
}

/// The elements of a small tensor that depends on nothing but constants.
mlir::DenseElementsAttr foldConstant(Value value) {
  int budget = 4 * kDeepestChain;
  if (!isSmallConstant(value, budget))
    return {};
  try {
    return evaluateConstant(value).toAttribute();
  } catch (const CompileError &) {
    return {}; // An index is out of range, which is an error only if this is ever run.
  }
}

} // namespace

bool isBindable(Value value) { return elementOf(value).isInteger() && hasAtMost(value, kMostKnownElements); }

/// One walk up the ops that define a value.
class Emitter::Evaluation {
public:
  Evaluation(Emitter &emitter, bool mayBind) : emitter(emitter), mayBind(mayBind) {}

  std::optional<Shape> of(Value value, int depth = 0) {
    if (!isBindable(value))
      return std::nullopt;
    if (auto found = emitter.bound.find(value); found != emitter.bound.end())
      return found->second;
    if (auto found = visited.find(value); found != visited.end())
      return found->second;
    std::optional<Shape> elements = depth < kDeepestChain ? derive(value, depth) : std::nullopt;
    if (!elements && mayBind) {
      if (mlir::DenseElementsAttr constant = foldConstant(value))
        elements = derive(emitter.constant(constant), depth);
      if (!elements)
        elements = emitter.bind(value, rangeOf(elementOf(value)));
    }
    return visited[value] = elements;
  }

private:
  std::optional<Shape> derive(Value value, int depth) {
    Operation *op = value.getDefiningOp();
    auto isWithinReach = [&](Value operand) {
      return isBindable(operand) && (!mayBind || hasAtMost(operand, kMostShapeElements) || emitter.known(operand));
    };
    if (!op || !worksOnDims(op) || !llvm::all_of(op->getOperands(), isWithinReach))
      return std::nullopt;
    SmallVector<Shape> operands;
    for (Value operand : op->getOperands()) {
      std::optional<Shape> elements = of(operand, depth + 1);
      if (!elements)
        return std::nullopt;
      operands.push_back(std::move(*elements));
    }
    std::optional<Shape> elements = evaluateOnDims(op, operands);
    bool computes = isa<graph::MapOp, graph::ReduceOp, graph::IotaOp, graph::DimsOp>(op);
    if (elements && computes && !llvm::all_of(*elements, [&](Dim &each) { return wrap(each, elementOf(value)); }))
      return std::nullopt;
    return elements;
  }

  /// Brings the result of exact arithmetic into its type, if a Dim can say how.
  bool wrap(Dim &element, Type type) {
    auto [least, most] = rangeOf(type);
    if (type.isInteger(1) || (provablyLessEqual(least, element) && provablyLessEqual(element, most)))
      return true;
    if (type.isInteger(64))
      return false;
    if (type.isSignlessInteger(32) && !element.constant() && !usesSignedData(element)) {
      // Exporters keep sizes in int32. A remainder would hide from the algebra that they are still the same sizes.
      for (Dim slack : {element - least, most - element})
        emitter.require(slack, "the size ", element, " does not fit in int32");
      return true;
    }
    Dim period = most - least + 1;
    element = mod(mod(element, period) - least, period) + least;
    return true;
  }

  Emitter &emitter;
  bool mayBind;
  llvm::DenseMap<Value, std::optional<Shape>> visited;
};

bool Emitter::knows(Dim condition) const {
  return llvm::any_of(checked, [&](const auto &scope) { return scope.contains(condition); }) ||
         provablyLessEqual(0, condition);
}

void Emitter::check(Dim condition, const Message &message) {
  if (provablyLessEqual(condition, -1))
    throw CertainFault(message.str());
  assume(condition);
  Message named = Message::of(describeNode(getLoc()), ": ", message, inputSizes->explain(condition));
  graph::CheckOp::create(*this, ArrayRef(condition), getStrArrayAttr(SmallVector<StringRef>(ArrayRef(named.text))),
                         ArrayRef(named.values));
}

void Emitter::noteEqual(Dim a, Dim b) { inputSizes->noteRequired(*this, a, b); }

void Emitter::alwaysFail(StringRef text) {
  graph::CheckOp::create(*this, ArrayRef<Dim>(Dim(-1)), getStrArrayAttr(text), ArrayRef<Dim>());
}

Emitter::Branch::Branch(Emitter &emitter, mlir::Block &block) : emitter(emitter), guard(emitter) {
  emitter.setInsertionPointToEnd(&block);
  emitter.checked.emplace_back();
}

Emitter::Branch::~Branch() { emitter.checked.pop_back(); }

void Emitter::forget(mlir::Region &region) {
  SmallVector<Value> values;
  region.walk([&](mlir::Block *block) { llvm::append_range(values, block->getArguments()); });
  region.walk([&](Operation *op) { llvm::append_range(values, op->getResults()); });
  for (Value value : values) {
    valueNames.erase(value);
    bound.erase(value);
    ranks.erase(value);
    afterWeights.erase(value);
  }
}

std::string Emitter::uniqueName(const std::string &wanted) { return pliant::uniqueName(symbolNames, wanted); }

Value Emitter::literal(Type element, ArrayRef<int64_t> shape, ArrayRef<Dim> elements) {
  SmallVector<mlir::Attribute> numbers;
  for (Dim each : elements) {
    std::optional<int64_t> number = each.constant();
    if (!number)
      return dims(element, shape, elements);
    if (element.isFloat())
      numbers.push_back(getFloatAttr(element, static_cast<double>(*number)));
    else
      numbers.push_back(getIntegerAttr(element, llvm::APInt(64, *number).trunc(element.getIntOrFloatBitWidth())));
  }
  return constant(mlir::DenseElementsAttr::get(mlir::RankedTensorType::get(shape, element), numbers));
}

std::optional<Shape> Emitter::known(Value value) { return Evaluation(*this, /*mayBind=*/false).of(value); }

Shape Emitter::contents(Value value) {
  std::optional<Shape> elements = Evaluation(*this, /*mayBind=*/true).of(value);
  if (!elements)
    refuse("needs a fixed number of integers, at most ", kMostKnownElements, ", where it is given ", elementOf(value),
           shapeOf(value));
  return *elements;
}

Shape Emitter::bind(Value value, Range range) {
  if (auto found = bound.find(value); found != bound.end())
    return found->second;
  int64_t count = typeOf(value).getNumElements().constant().value();
  std::string stem = valueNames.lookup(value);
  if (SmallVector<std::string> nodes = nodeNames(value.getLoc()); stem.empty())
    stem = nodes.empty() ? "value" : nodes.front();
  // A range of one value would make a number, and only a symbol can be bound.
  bool fixed = range.least == range.most;
  Shape symbols;
  for (int64_t position : llvm::seq(count))
    symbols.push_back(
        Dim::symbol(uniqueName(count == 1 ? stem : stem + "." + std::to_string(position)), fixed ? Range() : range));

  // Next to the definition, the symbols are in scope wherever the value is.
  InsertionGuard guard(*this);
  setInsertionPointAfterValue(value);
  if (count > 0)
    graph::BindOp::create(*this, value, ArrayRef(symbols));
  if (fixed)
    for (Dim &symbol : symbols) {
      require(isEqual(symbol, range.least) - 1, "'", stem, "' holds ", symbol, ", but must be ", range.least);
      symbol = range.least;
    }
  return bound[value] = symbols;
}

Value Emitter::settle(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || isa<graph::ConstantOp, graph::DimsOp>(op) || !hasAtMost(value, kMostShapeElements))
    return value;
  bool toFloat = mapOf(value, Function::Cast) && elementOf(value).isFloat();
  if (mlir::DenseElementsAttr elements = foldConstant(value))
    return constant(elements);
  if (std::optional<Shape> elements = known(toFloat ? op->getOperand(0) : value))
    return literal(elementOf(value), typeOf(value).getStaticShape().value(), *elements);
  return value;
}

} // namespace pliant::importer
