// Branches, and calls of the model's own functions.
#include "compiler/import/Loop.h"
#include "compiler/import/ops/Operators.h"

namespace pliant::importer {
namespace {

/// One arm of an If, imported into a block of its own.
class Arm {
public:
  Arm(Node &node, StringRef attribute, mlir::Block &block) : emitter(node.emitter()), block(block) {
    Emitter::Branch inside(emitter, block);
    try {
      for (const std::optional<Datum> &output : node.inlineGraph(attribute))
        if (output)
          data.push_back(*output);
    } catch (const CertainFault &certain) {
      fault = certain.what();
      emitter.alwaysFail(fault);
    }
    ownSymbols = symbolsOwnedBy(block);
  }

  /// Whether `size` means nothing outside this arm.
  bool owns(Dim size) const { return usesAny(size, ownSymbols); }

  /// Turns `data` into `results`. An empty sequence takes its rank from the other arm.
  void flatten(const Arm &other) {
    Emitter::Branch inside(emitter, block);
    for (auto [position, datum] : llvm::enumerate(data)) {
      const Datum &opposite = other.fault.empty() ? other.data[position] : datum;
      if (!areOfOneKind(datum, opposite))
        refuse("its branches differ on whether an output is a tensor, a sequence or an empty optional");
      appendTensors(emitter, datum, itemRank(opposite).value_or(0), results);
    }
  }

  /// An arm that always fails still has to yield something of the right types.
  void imitate(const Arm &other) {
    Emitter::Branch inside(emitter, block);
    data = other.data;
    for (Tensor result : other.results) {
      auto shape = llvm::map_to_vector(result.shape(), [&](Dim size) { return other.owns(size) ? Dim(0) : size; });
      results.push_back(Tensor(emitter, emitter.full(result.element(), shape, 0)).labelled(result.dataType()));
    }
  }

  void yield() {
    Emitter::Branch inside(emitter, block);
    graph::YieldOp::create(emitter, llvm::map_to_vector(results, std::mem_fn(&Tensor::value)), ArrayRef(yieldedSizes));
  }

  std::string fault; ///< Why running this arm always fails, if it does.
  SmallVector<Datum> data;
  Tensors results;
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
    Value a = thenArm.results[result].value(), b = elseArm.results[result].value();
    if (elementOf(a) != elementOf(b) || rankOf(a) != rankOf(b))
      refuse("its branches give '", name, "' as ", elementOf(a), shapeOf(a), " and ", elementOf(b), shapeOf(b),
             ", but Pliant needs one element type and rank");
    Shape shape;
    for (auto [axis, first, second] : llvm::enumerate(shapeOf(a), shapeOf(b)))
      shape.push_back(mergeSizes(first, second, name.str() + ".dim" + std::to_string(axis)));
    return graph::TensorType::get(elementOf(a), shape);
  }
};

Data conditional(Node &node) {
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
  thenArm.flatten(elseArm);
  elseArm.flatten(thenArm);
  if (!thenArm.fault.empty())
    thenArm.imitate(elseArm);
  if (!elseArm.fault.empty())
    elseArm.imitate(thenArm);

  Merger merger{emitter, thenArm, elseArm};
  SmallVector<Type> types;
  auto wanted = llvm::filter_to_vector(llvm::seq(node.outputCount()), [&](size_t each) { return node.wants(each); });
  for (auto [position, datum] : llvm::zip_equal(wanted, thenArm.data))
    for (size_t part = 0; part < tensorCount(datum); ++part)
      types.push_back(merger.mergeTypes(types.size(), node.outputName(position)));
  thenArm.yield();
  elseArm.yield();
  auto op = graph::IfOp::create(emitter, types, ArrayRef(condition), ArrayRef(merger.symbols));
  op.getThenRegion().takeBody(draft.getThenRegion());
  op.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();

  Tensors results;
  for (auto [result, like] : llvm::zip(op.getResults(), thenArm.results))
    results.push_back(Tensor(emitter, result).labelled(like.dataType()));
  Data outputs(node.outputCount());
  ArrayRef<Tensor> rest = results;
  for (auto [position, datum] : llvm::zip(wanted, thenArm.data))
    outputs[position] = takeDatum(datum, rest);
  return outputs;
}

Data call(Node &node) {
  auto arguments = llvm::map_to_vector(llvm::seq(node.inputCount()), [&](size_t input) { return node.datum(input); });
  return node.inlineGraph("body", arguments);
}

constexpr Operator kOperators[] = {
    {"Identity", [](Node &node) { return Data{node.datum(0)}; }},
    {"If", conditional},
};
const Family kFamily("Control", kOperators);

} // namespace

const Operator &callOperator() {
  static constexpr Operator kCall{"", call};
  return kCall;
}

} // namespace pliant::importer
