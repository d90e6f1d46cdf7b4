// Control flow.
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {
namespace {

/// One arm of an If, imported into a block of its own.
class Arm {
public:
  Arm(Node &node, StringRef attribute, mlir::Block &block) : emitter(node.emitter()), block(block) {
    Emitter::Branch inside(emitter, block);
    try {
      for (const std::optional<Tensor> &output : node.inlineGraph(attribute))
        if (output)
          results.push_back(output->value());
    } catch (const CertainFault &certain) {
      fault = certain.what();
      emitter.alwaysFail(fault);
    }
    for (Operation &op : block) {
      if (auto bind = dyn_cast<graph::BindOp>(op))
        llvm::append_range(ownSymbols, bind.getSymbols());
      else if (auto nested = dyn_cast<graph::IfOp>(op))
        llvm::append_range(ownSymbols, nested.getSymbols());
    }
  }

  /// Whether `size` means nothing outside this arm.
  bool owns(Dim size) const {
    return llvm::any_of(ownSymbols, [&](Dim symbol) { return size.uses(symbol); });
  }

  /// An arm that always fails still has to yield something of the right types.
  void imitate(const Arm &other) {
    Emitter::Branch inside(emitter, block);
    for (Value result : other.results) {
      auto shape = llvm::map_to_vector(shapeOf(result), [&](Dim size) { return other.owns(size) ? Dim(0) : size; });
      results.push_back(emitter.full(elementOf(result), shape, 0));
    }
  }

  void yield() {
    Emitter::Branch inside(emitter, block);
    graph::YieldOp::create(emitter, results, ArrayRef(yieldedSizes));
  }

  std::string fault; ///< Why running this arm always fails, if it does.
  SmallVector<Value> results;
  Shape yieldedSizes;

private:
  Emitter &emitter;
  mlir::Block &block;
  Shape ownSymbols;
};

/// Works out the types of the results, with a symbol for each pair of sizes that the arms disagree on.
struct Merger {
  Emitter &emitter;
  Arm &thenArm, &elseArm;
  Shape symbols;

  Dim mergeSizes(Dim a, Dim b, const std::string &name) {
    if (a == b && !thenArm.owns(a))
      return a;
    for (auto [symbol, first, second] : llvm::zip(symbols, thenArm.yieldedSizes, elseArm.yieldedSizes))
      if (first == a && second == b)
        return symbol;
    thenArm.yieldedSizes.push_back(a);
    elseArm.yieldedSizes.push_back(b);
    return symbols.emplace_back(Dim::symbol(emitter.uniqueName(name)));
  }

  Type mergeTypes(size_t result, StringRef name) {
    Value a = thenArm.results[result], b = elseArm.results[result];
    if (elementOf(a) != elementOf(b) || rankOf(a) != rankOf(b))
      refuse("its branches give '", name, "' as ", elementOf(a), shapeOf(a), " and ", elementOf(b), shapeOf(b),
             ", but Pliant needs one element type and rank");
    Shape shape;
    for (auto [axis, first, second] : llvm::enumerate(shapeOf(a), shapeOf(b)))
      shape.push_back(mergeSizes(first, second, name.str() + ".dim" + std::to_string(axis)));
    return graph::TensorType::get(elementOf(a), shape);
  }
};

Outputs conditional(Node &node) {
  Emitter &emitter = node.emitter();
  Dim condition = node.input(0).expectBooleans().onlyElement();
  if (condition.constant()) {
    node.ignore({"then_branch", "else_branch"});
    return node.inlineGraph(condition == 0 ? "else_branch" : "then_branch");
  }

  // The result types are known only afterwards. Until then the arms live in a draft, which keeps them in the module
  // even if the import fails.
  auto draft = graph::IfOp::create(emitter, mlir::TypeRange(), ArrayRef(condition), ArrayRef<Dim>());
  mlir::Block &thenBlock = draft.getThenRegion().emplaceBlock(), &elseBlock = draft.getElseRegion().emplaceBlock();
  Arm thenArm(node, "then_branch", thenBlock), elseArm(node, "else_branch", elseBlock);
  if (!thenArm.fault.empty() && !elseArm.fault.empty()) {
    // The draft stays behind if this is itself in a branch, so it has to be well formed.
    thenArm.yield();
    elseArm.yield();
    throw CertainFault(thenArm.fault);
  }
  if (!thenArm.fault.empty())
    thenArm.imitate(elseArm);
  if (!elseArm.fault.empty())
    elseArm.imitate(thenArm);

  Merger merger{emitter, thenArm, elseArm};
  SmallVector<Type> types;
  for (size_t position : llvm::seq(node.outputCount()))
    if (node.wants(position))
      types.push_back(merger.mergeTypes(types.size(), node.outputName(position)));
  thenArm.yield();
  elseArm.yield();
  auto op = graph::IfOp::create(emitter, types, ArrayRef(condition), ArrayRef(merger.symbols));
  op.getThenRegion().takeBody(draft.getThenRegion());
  op.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();

  Outputs outputs(node.outputCount());
  unsigned next = 0;
  for (auto [position, output] : llvm::enumerate(outputs))
    if (node.wants(position))
      output = Tensor(emitter, op.getResult(next++));
  return outputs;
}

constexpr Operator kOperators[] = {
    {"Identity", [](Node &node) { return node.input(0); }},
    {"If", conditional},
};

} // namespace

ArrayRef<Operator> controlOperators() { return kOperators; }

} // namespace pliant::importer
