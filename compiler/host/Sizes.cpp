#include "compiler/host/Sizes.h"

#include "compiler/ir/Source.h"
#include "compiler/support/Error.h"

namespace pliant {

using format::Operator;

static Operator operatorOf(const Atom &atom) {
  if (atom.isLeaf())
    throw CompileError("the size '" + atom.name + "' is used where nothing has defined it");
  static_assert(static_cast<int>(Atom::Kind::FloorDiv) == static_cast<int>(Operator::FloorDiv) &&
                    static_cast<int>(Atom::Kind::Broadcast) == static_cast<int>(Operator::Broadcast),
                "the operators are numbered alike");
  return static_cast<Operator>(atom.kind);
}

LastOperation lastOperationOf(Dim dim) {
  if (const Atom *atom = dim.atom())
    return {operatorOf(*atom), atom->a, atom->b};
  Term last = dim.terms().back();
  if (dim.terms().size() > 1)
    return {Operator::Add, Dim::of({dim.terms().begin(), dim.terms().end() - 1}), Dim::of({last})};
  if (last.coefficient != 1)
    return {Operator::Mul, Dim::of({Term{1, last.factors}}), last.coefficient};
  Dim factor = Dim::of(last.factors.back());
  last.factors.pop_back();
  return {Operator::Mul, Dim::of({last}), factor};
}

SizeCheck checkOf(graph::CheckOp op) {
  auto text = op.getText().getAsValueRange<mlir::StringAttr>();
  return {op.getCondition()[0], {text.begin(), text.end()}, Shape(op.getValues())};
}

Dim unchecked(Dim symbol) { return Dim::symbol("bound " + symbol.str(), {}); }

std::optional<SizeCheck> rangeCheckOf(graph::BindOp op, Dim symbol) {
  Range range = symbol.range();
  if (range == Range())
    return std::nullopt;
  Dim raw = unchecked(symbol);
  return SizeCheck{-abs(min(max(raw, range.least), range.most) - raw),
                   {"'" + symbol.str() + "' is ", ", outside its range of " + std::to_string(range.least) + " to " +
                                                      std::to_string(range.most) + ", in " + describeNode(op.getLoc())},
                   {raw}};
}

} // namespace pliant
