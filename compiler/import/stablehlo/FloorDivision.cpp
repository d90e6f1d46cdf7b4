// Recognises the functions with which JAX divides sizes.
#include "compiler/import/stablehlo/Op.h"

#include "llvm/ADT/StringExtras.h"

namespace pliant::importer::hlo {
namespace {

// What the two functions compute from their last two arguments, as `Speller` writes it.
constexpr StringRef kQuotient =
    "select(and(NE(sign(a),sign(b)),NE(remainder(a,b),0)),subtract(divide(a,b),1),divide(a,b))";
constexpr StringRef kRemainder =
    "select(and(NE(LT(remainder(a,d),0),LT(d,0)),NE(remainder(a,d),0)),add(remainder(a,d),d),remainder(a,d))";
constexpr StringRef kSafeDivisor = "select(EQ(b,0),1,b)";

/// Writes a small function of scalars as one expression, with its calls inlined.
struct Speller {
  std::string call(Operation *op, ArrayRef<std::string> arguments) {
    auto callee = functions.lookup<mlir::func::FuncOp>(fieldsOf(op).word("callee"));
    if (!callee || callee.isExternal() || callee.getNumArguments() != arguments.size() ||
        callee.front().back().getNumOperands() != 1)
      return "?";
    return spell(callee.front().back().getOperand(0), arguments);
  }

  std::string spell(Value value, ArrayRef<std::string> arguments) {
    Operation *op = value.getDefiningOp();
    if (!op)
      return arguments[cast<mlir::BlockArgument>(value).getArgNumber()];
    if (--budget < 0)
      return "?";
    Fields fields = fieldsOf(op);
    std::string kind = kindOf(op);
    if (auto number = llvm::dyn_cast_if_present<mlir::DenseIntElementsAttr>(fields.find("value"));
        number && number.isSplat())
      return llvm::toString(number.getSplatValue<llvm::APInt>(), 10, true);
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value each) { return spell(each, arguments); });
    if (kind == "func.call")
      return call(op, operands);
    if (kind == "convert" && operands.size() == 1 && op->getOperand(0).getType() == value.getType())
      return operands[0];
    std::string text =
        (kind == "compare" ? fields.word("comparison_direction").str() : kind) + "(" + llvm::join(operands, ",") + ")";
    return text == kSafeDivisor ? "d" : text;
  }

  mlir::SymbolTable &functions;
  int budget = 100;
};

} // namespace

std::optional<Tensor> divideSizes(Op &call) {
  size_t count = call.source->getNumOperands();
  if (count < 2 || call.frame.isLifted || call.source->getNumResults() != 1)
    return std::nullopt;
  Shape sizes;
  for (Tensor operand : call.inputs(count - 2))
    if (std::optional<Shape> known = operand.rank() == 0 ? call.emitter().known(operand.value()) : std::nullopt)
      sizes.push_back(known->front());
  if (sizes.size() != 2 || !call.emitter().knows(sizes[1] - 1))
    return std::nullopt;
  SmallVector<std::string> arguments(count - 2, "?");
  arguments.append({"a", "b"});
  std::string text = Speller{call.frame.program.functions}.call(call.source, arguments);
  if (text != kQuotient && text != kRemainder)
    return std::nullopt;
  Dim result = text == kQuotient ? floorDiv(sizes[0], sizes[1]) : mod(sizes[0], sizes[1]);
  return scalarOf(call.emitter(), result).cast(call.input(count - 1).element());
}

} // namespace pliant::importer::hlo
