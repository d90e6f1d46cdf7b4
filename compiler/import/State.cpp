#include "compiler/import/State.h"

#include "compiler/analysis/Indexing.h"
#include "compiler/analysis/Splat.h"
#include "compiler/import/Exits.h"
#include "compiler/import/InputSizes.h"
#include "compiler/import/Types.h"
#include "compiler/ir/Attributes.h"
#include "compiler/ir/Host.h"
#include "compiler/support/Spelling.h"

namespace pliant::importer {
namespace {

using mlir::func::FuncOp;

/// For each output that is named, its input.
std::map<int64_t, int64_t> findPairs(const Ports &ports, const Texts &declarations) {
  const Texts &inputs = ports.inputNames, &outputs = ports.outputNames;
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

/// The axes of a fed input whose sizes are neither fixed nor those of an input that the caller gives.
Axes openAxesOf(int64_t input, const Ports &ports, const std::map<int64_t, int64_t> &fed) {
  Shape given;
  for (auto [number, each] : llvm::enumerate(ports.inputs))
    if (!llvm::is_contained(llvm::make_second_range(fed), static_cast<int64_t>(number)))
      llvm::append_range(given, each.shape());
  return llvm::filter_to_vector(llvm::seq(ports.inputs[input].rank()), [&](int64_t axis) {
    Dim size = ports.inputs[input].size(axis);
    return !size.constant() && !llvm::is_contained(given, size);
  });
}

/// What `value` is under another name, with nothing joined to it, or before it was rounded to a state's `type`.
Value original(Value value, DataType type) {
  Index index = loopIndex(shapeOf(value));
  Element source = skipViews({value, index});
  if (source.index != index || shapeOf(source.tensor) != shapeOf(value))
    return value;
  if (auto concat = source.tensor.getDefiningOp<graph::ConcatOp>())
    for (Value part : concat.getInputs())
      if (shapeOf(part) == shapeOf(value))
        return original(part, type);
  Value half = type == DataType::Float16 ? operandOfMap(source.tensor, Function::Cast, 0) : nullptr;
  Value wide = half && elementOf(half).isF16() ? operandOfMap(half, Function::Cast, 0) : nullptr;
  return wide && wide.getType() == value.getType() ? original(wide, type) : source.tensor;
}

/// If `slice` takes the last positions along `axis`, up to a fixed number: that number.
std::optional<int64_t> windowOf(graph::SliceOp slice, int64_t axis) {
  Shape shape(shapeOf(slice.getInput()));
  // A slice's bounds are capped far beyond any real length, which the formulas need not show.
  constexpr int64_t kLong = int64_t{1} << 40;
  auto uncapped = [&](Dim dim) {
    return dim.substitute([&](Dim leaf) { return Dim::symbol(leaf.str(), {0, kLong}); });
  };
  Dim all = uncapped(shape[axis]), size = uncapped(shapeOf(slice)[axis]), start = uncapped(slice.getStarts()[axis]);
  std::optional<int64_t> most = size.substitute([&](Dim) { return Dim(kLong); }).constant();
  shape[axis] = shapeOf(slice)[axis];
  bool isWhole = shape == shapeOf(slice) && llvm::all_of(slice.getSteps(), [](Dim step) { return step == 1; });
  bool isLast =
      most > 0 && most < kLong && start + size == all && (size == min(all, *most) || start == max(all - *most, 0));
  return isWhole && isLast ? most : std::nullopt;
}

/// What one exit of an output does to the input that it feeds.
struct Update {
  mlir::OpOperand *exit;
  graph::ConcatOp appends; ///< Null unless it gives the input with more after it.
  int64_t window = -1;     ///< It gives only so many of the last positions of that.
  bool keeps = false;      ///< It gives the input itself, or no elements.
};

/// An output that feeds an input: see #pliant.state.
struct StatePair {
  int64_t output, input, axis = -1;
  SmallVector<Update, 2> updates;
  bool isCache = false;

  int64_t window() const { return isCache ? updates[0].window : -1; }
};

class Declarer {
public:
  Declarer(Emitter &emitter, FuncOp main, const Ports &ports, ArrayRef<DataType> types,
           const std::map<int64_t, int64_t> &fed)
      : b(emitter), main(main), ports(ports), results(main.front().getTerminator()) {
    // Shapes change once the first cache has its room, so all are examined first.
    for (auto [output, input] : fed) {
      requireFit(output, input, types[output]);
      pairs.push_back(examine(output, input, lengthAxisOf(input, fed)));
    }
    // Caches of one length can drop positions only if all do alike.
    SmallVector<StatePair> all = pairs;
    for (StatePair &pair : pairs)
      if (pair.window() >= 0)
        pair.isCache = llvm::all_of(all, [&](const StatePair &other) {
          return other.axis < 0 || lengthOf(other) != lengthOf(pair) || other.window() == pair.window();
        });
  }

  void declare() {
    mlir::OpBuilder::InsertionGuard guard(b);
    for (const StatePair &pair : pairs) {
      for (const Update &update : pair.updates)
        rewrite(pair, update);
      retypeBranches(b, results->getOpOperand(pair.output));
    }
    for (const StatePair &pair : pairs) {
      bool once = !pair.isCache && llvm::any_of(pair.updates, std::mem_fn(&Update::keeps));
      int64_t length = pair.isCache ? giveRoom(pair) : -1;
      main.setResultAttr(pair.output, kFeedsAttr,
                         b.getAttr<host::StateAttr>(pair.input, pair.axis, length, pair.window(), once, -1));
    }
    offerLast();
  }

private:
  Dim lengthOf(const StatePair &pair) const { return ports.inputs[pair.input].size(pair.axis); }

  void requireFit(int64_t output, int64_t input, DataType type) const {
    Tensor before = ports.inputs[input];
    ArrayRef<Dim> after = shapeOf(results->getOperand(output));
    auto differs = [](Dim a, Dim c) { return a.constant() && c.constant() && a != c; };
    if (before.dataType() != type || !llvm::equal(before.shape(), after, std::not_fn(differs)))
      refuse("--state cannot feed ", nameOf(type), after, " to '", ports.inputNames[input], "', which is ",
             nameOf(before.dataType()), before.shape());
  }

  int64_t lengthAxisOf(int64_t input, const std::map<int64_t, int64_t> &fed) const {
    Axes open = openAxesOf(input, ports, fed);
    const std::string &name = ports.inputNames[input];
    auto size = [&](size_t number) { return ports.inputs[input].size(open[number]); };
    if (open.size() > 1)
      refuse("--state cannot tell the first shape of '", name, "': no other input has '", size(0), "' or '", size(1),
             "'; fix one with --dim");
    if (!open.empty() && size(0).range().least > 0)
      refuse("--state starts '", name, "' empty, so --dim must let '", size(0), "' be 0");
    return open.empty() ? -1 : open[0];
  }

  Update examine(mlir::OpOperand &exit, Tensor before, int64_t axis) const {
    auto origin = [&](Value value) { return original(value, before.dataType()); };
    Value after = origin(exit.get());
    Update update{.exit = &exit};
    update.keeps = before.rank() > 0 && (after == before.value() || typeOf(after).getNumElements() == 0);
    auto slice = after.getDefiningOp<graph::SliceOp>();
    std::optional<int64_t> window = slice && axis >= 0 ? windowOf(slice, axis) : std::nullopt;
    if (window)
      after = origin(slice.getInput());
    auto concat = after.getDefiningOp<graph::ConcatOp>();
    if (concat && concat.getAxisAttr().getInt() == axis && concat.getInputs().size() > 1 &&
        origin(concat.getInputs()[0]) == before.value())
      std::tie(update.appends, update.window) = std::pair(concat, window.value_or(-1));
    return update;
  }

  /// A branch that does not append is for the first run, in which to replace is to append.
  StatePair examine(int64_t output, int64_t input, int64_t axis) const {
    StatePair pair{output, input, axis};
    for (mlir::OpOperand *exit : exitsOf(results->getOpOperand(output)))
      pair.updates.push_back(examine(*exit, ports.inputs[input], axis));
    auto fits = [&](const Update &update) { return !update.keeps && update.window == pair.updates[0].window; };
    pair.isCache = llvm::any_of(pair.updates, std::mem_fn(&Update::appends)) && llvm::all_of(pair.updates, fits);
    return pair;
  }

  void rewrite(const StatePair &pair, Update update) {
    mlir::OpOperand &exit = *update.exit;
    b.setInsertionPoint(exit.getOwner());
    b.setLoc(update.appends ? update.appends.getLoc() : exit.get().getLoc());
    if (Tensor given(b, exit.get()); update.keeps && given.count() != 0)
      exit.set(given.slice(0, 0, 0).value());
    if (!pair.isCache)
      return;
    if (update.appends) {
      exit.set(b.concat(update.appends.getInputs().drop_front(), pair.axis));
      roundNewPositions(update.appends, ports.inputs[pair.input].dataType());
    } else if (checked.insert({b.getBlock(), lengthOf(pair).opaque()}).second) {
      graph::CheckOp::create(
          b, Shape{-lengthOf(pair)},
          b.getStrArrayAttr(
              {"the branch that runs starts the cache anew, so it needs an empty one, and not one of ", " positions"}),
          Shape{lengthOf(pair)});
    }
    if (Dim count = shapeOf(exit.get())[pair.axis]; !count.constant())
      newPositions.push_back(count);
  }

  /// A run sees its own new positions as later runs will, so that it does not matter where runs end.
  void roundNewPositions(graph::ConcatOp concat, DataType type) {
    if (!isNarrow(type))
      return;
    b.setInsertionPoint(concat);
    for (mlir::OpOperand &part : concat->getOpOperands().drop_front())
      part.set(decode(encode(Tensor(b, part.get()).labelled(type)), type).value());
  }

  /// An input that holds nothing but a size.
  int64_t addSize(const std::string &name, Dim size) {
    if (llvm::is_contained(ports.inputNames, name))
      refuse("--state needs the name '", name, "' for an input of its own");
    unsigned number = main.getNumArguments();
    auto attributes = b.getDictionaryAttr(b.getNamedAttr(kPortNameAttr, b.getStringAttr(name)));
    (void)main.insertArgument(number, graph::TensorType::get(b.getI64Type(), {size, 0}), attributes, b.getUnknownLoc());
    return number;
  }

  /// Returns the input that gives its length.
  int64_t giveRoom(const StatePair &pair) {
    mlir::BlockArgument cache = main.getArgument(pair.input);
    Shape shape(shapeOf(cache)), roomy = shape;
    Dim length = shape[pair.axis];
    std::string name = length.atom()->name;
    Dim room = roomy[pair.axis] = Dim::symbol(name + ".room");
    GraphBuilder start(cache.getLoc(), &main.front(), main.front().begin());
    auto requireAtMost = [&](Dim most, StringRef what) {
      graph::CheckOp::create(start, Shape{most - length}, b.getStrArrayAttr({"a cache of length ", what, ""}),
                             Shape{length, most});
    };
    auto [input, isNew] = lengths.try_emplace(length);
    if (isNew) {
      input->second = addSize(name + ".length", length);
      requireAtMost(room, " does not fit its room of ");
      if (pair.window() >= 0)
        requireAtMost(pair.window(), " is longer than its window of ");
    }
    cache.setType(graph::TensorType::get(elementOf(cache), roomy));
    Value used = start.slice(cache, Shape(shape.size(), 0), shape);
    cache.replaceAllUsesExcept(used, used.getDefiningOp());
    return input->second;
  }

  /// Cuts each other output that has an axis for the new positions.
  void offerLast() {
    Dim most = Dim::symbol("state.last");
    bool isUsed = false;
    for (mlir::OpOperand &result : results->getOpOperands()) {
      if (main.getResultAttr(result.getOperandNumber(), kFeedsAttr))
        continue;
      for (mlir::OpOperand *exit : exitsOf(result)) {
        Tensor whole(b, exit->get());
        const Dim *positions =
            llvm::find_if(whole.shape(), [&](Dim size) { return llvm::is_contained(newPositions, size); });
        if (positions == whole.shape().end())
          continue;
        Dim kept = min(most, *positions);
        b.setInsertionPoint(exit->getOwner());
        b.setLoc(exit->get().getLoc());
        exit->set(whole.slice(positions - whole.shape().begin(), *positions - kept, kept).value());
        isUsed = true;
      }
      retypeBranches(b, result);
    }
    if (isUsed)
      main.setArgAttr(addSize(most.str(), most), kLastPositionsAttr, b.getUnitAttr());
  }

  Emitter &b;
  FuncOp main;
  const Ports &ports;
  Operation *results;
  SmallVector<StatePair> pairs;
  Shape newPositions; ///< How many each exit of a cache gives.
  std::unordered_map<Dim, int64_t> lengths;
  llvm::DenseSet<std::pair<mlir::Block *, const void *>> checked; ///< The arms that require a length to be 0.
};

} // namespace

void noteStateLengths(Emitter &emitter, const Ports &ports, const Texts &declarations) {
  std::map<int64_t, int64_t> fed = findPairs(ports, declarations);
  for (auto [output, input] : fed)
    for (int64_t axis : openAxesOf(input, ports, fed))
      emitter.inputSizes->noteGrowing(ports.outputNames[output], ports.inputs[input].size(axis));
}

void declareState(Emitter &emitter, FuncOp main, const Ports &ports, ArrayRef<DataType> types,
                  const Texts &declarations) {
  if (!declarations.empty())
    Declarer(emitter, main, ports, types, findPairs(ports, declarations)).declare();
}

} // namespace pliant::importer
