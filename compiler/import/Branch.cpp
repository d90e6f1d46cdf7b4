#include "compiler/import/Branch.h"

#include "compiler/import/Loop.h"

namespace pliant::importer {
namespace {

/// One arm, imported into a block of its own.
class Arm : public Emitter::Trial {
public:
  Arm(Emitter &emitter, Dim fact, llvm::function_ref<Data()> import) : Trial(emitter) {
    Emitter::Branch inside(emitter, block);
    emitter.assume(fact);
    try {
      for (auto [position, output] : llvm::enumerate(import()))
        if (output) {
          data.push_back(*output);
          positions.push_back(position);
        }
    } catch (const CertainFault &certain) {
      fault = certain.what();
      emitter.alwaysFail(fault);
    } catch (const TypesDiffer &differ) {
      if (usesAny(differ.condition, symbolsOwnedBy(block)))
        throw CompileError(differ.what());
      throw;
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
    positions = other.positions;
    for (Tensor result : other.results) {
      auto shape = llvm::map_to_vector(result.shape(), [&](Dim size) { return other.owns(size) ? Dim(0) : size; });
      results.push_back(Tensor(emitter, emitter.full(result.element(), shape, 0)).labelled(result.dataType()));
    }
  }

  /// Gives a result leading axes of size 1, up to `rank`. Returns the rank that it really has.
  Dim pad(size_t position, int64_t rank) {
    Emitter::Branch inside(emitter, block);
    Tensor &result = results[position];
    Dim own = emitter.ranks.lookup_or(result.value(), Dim(result.rank()));
    result = result.unsqueeze(axisRange(0, rank - result.rank())).labelled(result.dataType());
    return own;
  }

  void yield() {
    Emitter::Branch inside(emitter, block);
    graph::YieldOp::create(emitter, llvm::map_to_vector(results, std::mem_fn(&Tensor::value)), ArrayRef(yieldedSizes));
  }

  std::string fault; ///< Why running this arm always fails, if it does.
  SmallVector<Datum> data;
  SmallVector<size_t> positions; ///< Of `data`, among all the outputs.
  Tensors results;
  Shape yieldedSizes;

private:
  Shape ownSymbols;
};

/// Works out the types of the results, with a symbol for each pair of sizes that the arms disagree on.
struct Merger {
  Emitter &emitter;
  Dim condition;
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
      throw TypesDiffer(Message::of("its branches give '", name, "' as ", elementOf(a), shapeOf(a), " and ",
                                    elementOf(b), shapeOf(b), ", but Pliant needs one element type and rank")
                            .str(),
                        condition);
    Shape shape;
    for (auto [axis, first, second] : llvm::enumerate(shapeOf(a), shapeOf(b)))
      shape.push_back(mergeSizes(first, second, name.str() + ".dim" + std::to_string(axis)));
    return graph::TensorType::get(elementOf(a), shape);
  }
};

} // namespace

Data branch(Emitter &emitter, Dim condition, llvm::function_ref<Data(bool)> arm, ArrayRef<std::string> names,
            UnequalRanks ranks) {
  if (emitter.knows(condition - 1) || emitter.knows(-condition))
    return arm(emitter.knows(condition - 1));
  Arm thenArm(emitter, condition - 1, [&] { return arm(true); }),
      elseArm(emitter, -condition, [&] { return arm(false); });
  if (!thenArm.fault.empty() && !elseArm.fault.empty())
    throw CertainFault(thenArm.fault);
  thenArm.flatten(elseArm);
  elseArm.flatten(thenArm);
  if (!thenArm.fault.empty())
    thenArm.imitate(elseArm);
  if (!elseArm.fault.empty())
    elseArm.imitate(thenArm);

  Merger merger{emitter, condition, thenArm, elseArm};
  Shape realRanks;
  if (ranks == UnequalRanks::Pad)
    for (auto [position, first, second] : llvm::enumerate(thenArm.results, elseArm.results)) {
      int64_t rank = std::max(first.rank(), second.rank());
      Dim thenRank = thenArm.pad(position, rank), elseRank = elseArm.pad(position, rank);
      realRanks.push_back(merger.mergeSizes(thenRank, elseRank, "rank"));
    }
  SmallVector<Type> types;
  for (auto [position, datum] : llvm::zip_equal(thenArm.positions, thenArm.data))
    for (size_t part = 0; part < tensorCount(datum); ++part)
      types.push_back(merger.mergeTypes(types.size(), names[position]));
  thenArm.yield();
  elseArm.yield();
  auto op = graph::IfOp::create(emitter, types, ArrayRef(condition), ArrayRef(merger.symbols));
  op.getThenRegion().takeBody(thenArm.region);
  op.getElseRegion().takeBody(elseArm.region);

  for (auto [result, rank] : llvm::zip(op.getResults(), realRanks))
    if (rank != rankOf(result))
      emitter.ranks[result] = rank;

  Tensors results;
  for (auto [result, like] : llvm::zip(op.getResults(), thenArm.results))
    results.push_back(Tensor(emitter, result).labelled(like.dataType()));
  Data outputs(names.size());
  ArrayRef<Tensor> rest = results;
  for (auto [position, datum] : llvm::zip(thenArm.positions, thenArm.data))
    outputs[position] = takeDatum(datum, rest);
  return outputs;
}

} // namespace pliant::importer
