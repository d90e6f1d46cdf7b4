#include "compiler/import/State.h"

#include "compiler/analysis/Indexing.h"
#include "compiler/import/Emitter.h"
#include "compiler/ir/Host.h"
#include "compiler/ir/Source.h"
#include "compiler/support/Spelling.h"

namespace pliant::importer {
namespace {

using mlir::func::FuncOp;

Texts namesIn(mlir::ArrayAttr ports) {
  Texts names;
  for (mlir::Attribute port : ports ? ports.getValue() : ArrayRef<mlir::Attribute>())
    names.push_back(cast<mlir::DictionaryAttr>(port).getAs<mlir::StringAttr>(kPortNameAttr).str());
  return names;
}

/// For each output that is named, its input.
std::map<int64_t, int64_t> findPairs(FuncOp main, const Texts &declarations) {
  Texts inputs = namesIn(main.getArgAttrsAttr()), outputs = namesIn(main.getResAttrsAttr());
  std::map<int64_t, int64_t> pairs;
  auto add = [&](const std::string &output, const std::string &input) {
    int64_t from = llvm::find(outputs, output) - outputs.begin(), to = llvm::find(inputs, input) - inputs.begin();
    if (from == std::ssize(outputs) || to == std::ssize(inputs))
      refuse("--state: ",
             from == std::ssize(outputs) ? noSuchName("output", output, outputs) : noSuchName("input", input, inputs));
    for (auto [other, fed] : pairs)
      if ((other == from) != (fed == to))
        refuse("--state pairs '", other == from ? output : input, "' twice");
    pairs[from] = to;
  };
  for (StringRef declaration : declarations) {
    if (auto [output, input] = declaration.split('='); declaration != "auto") {
      if (input.empty())
        refuse("--state '", declaration, "': expected auto or OUTPUT=INPUT");
      add(output.str(), input.str());
      continue;
    }
    bool found = false;
    for (const std::string &output : outputs)
      for (StringRef prefix : {"past_key_values", "past"})
        if (StringRef rest = output;
            rest.consume_front("present") && llvm::is_contained(inputs, (prefix + rest).str())) {
          add(output, (prefix + rest).str());
          found = true;
        }
    if (!found)
      refuse(
          "--state auto finds no output present* with an input past_key_values* or past*; name them as OUTPUT=INPUT");
  }
  return pairs;
}

/// What `value` is under another name, or with nothing joined to it.
Value original(Value value) {
  Index index = loopIndex(shapeOf(value));
  Element source = skipViews({value, index});
  if (source.index != index || shapeOf(source.tensor) != shapeOf(value))
    return value;
  if (auto concat = source.tensor.getDefiningOp<graph::ConcatOp>())
    for (Value part : concat.getInputs())
      if (shapeOf(part) == shapeOf(value))
        return original(part);
  return source.tensor;
}

/// An output that feeds an input: see #pliant.state.
struct StatePair {
  int64_t output, input, axis = -1;
  graph::ConcatOp cache; ///< What appends to the input, if it is a cache.
};

class Declarer {
public:
  Declarer(FuncOp main, const std::map<int64_t, int64_t> &fed)
      : main(main), results(main.front().getTerminator()), b(results) {
    for (mlir::BlockArgument input : main.getArguments())
      if (!llvm::is_contained(llvm::make_second_range(fed), input.getArgNumber()))
        llvm::append_range(given, shapeOf(input));
    // Shapes change once the first cache has its room, so all are examined first.
    for (auto [output, input] : fed)
      pairs.push_back(examine(output, input));
  }

  void declare() {
    std::optional<Dim> positions;
    for (auto [output, input, axis, cache] : pairs)
      if (cache) {
        b.setLoc(cache.getLoc());
        results->setOperand(output, b.concat(cache.getInputs().drop_front(), axis));
        positions = positions.value_or(shapeOf(results->getOperand(output))[axis]);
      }
    for (auto [output, input, axis, cache] : pairs) {
      int64_t length = cache ? giveRoom(main.getArgument(input), axis) : -1;
      main.setResultAttr(output, kFeedsAttr, b.getAttr<host::StateAttr>(input, axis, length));
    }
    if (positions && !positions->constant())
      offerLast(*positions);
    main.setType(b.getFunctionType(main.front().getArgumentTypes(), results->getOperandTypes()));
  }

private:
  StatePair examine(int64_t output, int64_t input) {
    Value before = main.getArgument(input), after = results->getOperand(output);
    std::string name = sourceNameOf(before);
    auto differs = [](Dim a, Dim c) { return a.constant() && c.constant() && a != c; };
    if (portElementName(main.getArgAttrDict(input), typeOf(before)) !=
            portElementName(main.getResultAttrDict(output), typeOf(after)) ||
        !llvm::equal(shapeOf(before), shapeOf(after), std::not_fn(differs)))
      refuse("--state cannot feed ", elementOf(after), shapeOf(after), " to '", name, "', which is ", elementOf(before),
             shapeOf(before));
    StatePair pair{.output = output, .input = input};
    for (auto [axis, size] : llvm::enumerate(shapeOf(before))) {
      if (size.constant() || llvm::is_contained(given, size))
        continue;
      if (pair.axis >= 0)
        refuse("--state cannot tell the first shape of '", name, "': no other input has '", shapeOf(before)[pair.axis],
               "' or '", size, "'; fix one with --dim");
      if (size.range().least > 0)
        refuse("--state starts '", name, "' empty, so --dim must let '", size, "' be 0");
      pair.axis = static_cast<int64_t>(axis);
    }
    auto concat = original(after).getDefiningOp<graph::ConcatOp>();
    bool appends = concat && concat.getAxisAttr().getInt() == pair.axis && concat.getInputs().size() > 1 &&
                   original(concat.getInputs()[0]) == before;
    pair.cache = appends ? concat : nullptr;
    return pair;
  }

  /// An input that holds nothing but a size.
  int64_t addSize(const std::string &name, Dim size) {
    Texts names = namesIn(main.getArgAttrsAttr());
    if (llvm::is_contained(names, name))
      refuse("--state needs the name '", name, "' for an input of its own");
    auto attributes = b.getDictionaryAttr(b.getNamedAttr(kPortNameAttr, b.getStringAttr(name)));
    (void)main.insertArgument(names.size(), graph::TensorType::get(b.getI64Type(), {size, 0}), attributes,
                              b.getUnknownLoc());
    return std::ssize(names);
  }

  int64_t giveRoom(mlir::BlockArgument cache, int64_t axis) {
    Shape shape(shapeOf(cache)), roomy = shape;
    std::string name = shape[axis].atom()->name;
    roomy[axis] = Dim::symbol(name + ".room");
    GraphBuilder start(cache.getLoc(), &main.front(), main.front().begin());
    auto [length, isNew] = lengths.try_emplace(shape[axis]);
    if (isNew) {
      length->second = addSize(name + ".length", shape[axis]);
      graph::CheckOp::create(start, Shape{roomy[axis] - shape[axis]},
                             b.getStrArrayAttr({"a cache of length ", " does not fit its room of ", ""}),
                             Shape{shape[axis], roomy[axis]});
    }
    cache.setType(graph::TensorType::get(elementOf(cache), roomy));
    Value used = start.slice(cache, Shape(shape.size(), 0), shape);
    cache.replaceAllUsesExcept(used, used.getDefiningOp());
    return length->second;
  }

  /// Cuts each other output that has an axis for the new positions.
  void offerLast(Dim positions) {
    Dim most = Dim::symbol("state.last"), kept = min(most, positions);
    bool isUsed = false;
    for (mlir::OpOperand &result : results->getOpOperands()) {
      Shape shape(shapeOf(result.get())), starts(shape.size(), 0);
      size_t axis = llvm::find(shape, positions) - shape.begin();
      if (axis == shape.size() || main.getResultAttr(result.getOperandNumber(), kFeedsAttr))
        continue;
      starts[axis] = positions - kept;
      shape[axis] = kept;
      b.setLoc(result.get().getLoc());
      result.set(b.slice(result.get(), starts, shape));
      isUsed = true;
    }
    if (isUsed)
      main.setArgAttr(addSize(most.str(), most), kLastPositionsAttr, b.getUnitAttr());
  }

  FuncOp main;
  Operation *results;
  GraphBuilder b;
  Shape given; ///< The sizes of the inputs that the caller gives.
  SmallVector<StatePair> pairs;
  std::unordered_map<Dim, int64_t> lengths;
};

} // namespace

void declareState(FuncOp main, const Texts &declarations) {
  if (!declarations.empty())
    Declarer(main, findPairs(main, declarations)).declare();
}

} // namespace pliant::importer
