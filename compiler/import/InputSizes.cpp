#include "compiler/import/InputSizes.h"

#include "compiler/shape/Capped.h"
#include "compiler/shape/Namesakes.h"

namespace pliant::importer {
namespace {

/// A formula with more of the inputs' axes than this is neither searched for pairs nor explained.
constexpr size_t kMostAxes = 8;

/// Whether `symbol` occurs in `dim` only as a factor of its terms.
bool isPlainIn(Dim dim, Dim symbol) {
  return llvm::all_of(dim.terms(), [&](const Term &term) {
    return llvm::all_of(term.factors, [&](const Atom *atom) { return atom->isLeaf() || !Dim::of(atom).uses(symbol); });
  });
}

/// Whether `asDeclared` hides a broadcast of two different formulas: `n` absorbs `floordiv(n, 2) + 1`. An axis that is
/// to equal half of another has the same name only by chance.
bool hidesBroadcast(Dim dim) {
  return llvm::any_of(dim.terms(), [](const Term &term) {
    return llvm::any_of(term.factors, [](const Atom *atom) {
      if (atom->isLeaf())
        return false;
      Dim a = asDeclared(atom->a), b = asDeclared(atom->b);
      bool hides = atom->kind == Atom::Kind::Broadcast && a != b && !isCapped(a, b) && !isCapped(b, a) &&
                   llvm::is_contained({a, b}, broadcast(a, b));
      return hides || hidesBroadcast(atom->a) || hidesBroadcast(atom->b);
    });
  });
}

} // namespace

Dim InputSizes::Region::resolve(Dim size) const {
  return size.substitute([&](Dim leaf) {
    for (auto next = earlier.find(leaf); next != earlier.end(); next = earlier.find(leaf))
      leaf = next->second;
    return leaf;
  });
}

bool InputSizes::Region::unite(Pair pair) {
  Dim a = resolve(pair.first), b = resolve(pair.second);
  if (compare(a, b) > 0)
    std::swap(a, b);
  return a != b && earlier.emplace(b, a).second;
}

void InputSizes::restart() {
  foundMore = false;
  uses.clear();
  axes.clear();
  growing.clear();
  regions.clear();
  enter(nullptr, 0);
}

void InputSizes::enter(const GraphDef *graph, size_t depth) {
  Region region{graph, depth};
  if (!regions.empty())
    region.earlier = regions.back().earlier;
  for (Pair pair : found[graph])
    region.unite(pair);
  regions.push_back(std::move(region));
}

void InputSizes::record(Pair pair) {
  if (regions.back().unite(pair)) {
    found[regions.back().graph].push_back(pair);
    foundMore = true;
  }
}

Dim InputSizes::add(Dim declared, const std::string &input, size_t axis) {
  if (!declared.isSymbol())
    return declared;
  Dim own = names == DimNames::Promise ? declared : namesakeOf(declared, uses[declared]++);
  axes.try_emplace(own, Axis{input, axis});
  return regions.front().resolve(own);
}

Shape InputSizes::axesIn(Dim formula) const {
  Shape leaves = llvm::map_to_vector(formula.leaves(), [](const Atom *leaf) { return Dim::of(leaf); });
  return llvm::filter_to_vector(leaves, [&](Dim leaf) { return axes.contains(leaf); });
}

SmallVector<InputSizes::Pair> InputSizes::namesakesIn(Dim a, Dim b) const {
  Shape symbols = axesIn(a);
  llvm::copy_if(axesIn(b), std::back_inserter(symbols), [&](Dim axis) { return !a.uses(axis); });
  SmallVector<Pair> pairs;
  if (symbols.size() > kMostAxes)
    return pairs;
  // Where every axis has the same name, the likeliest partner of an axis is the one in its position.
  for (bool aligned : {true, false})
    for (auto [number, first] : llvm::enumerate(symbols))
      for (Dim second : llvm::drop_begin(symbols, number + 1))
        if (asDeclared(first) == asDeclared(second) && aligned == (axes.at(first).position == axes.at(second).position))
          pairs.emplace_back(first, second);
  return pairs;
}

bool InputSizes::areAlike(Dim a, Dim b) const {
  return names == DimNames::Hint && a != b && asDeclared(a) == asDeclared(b) && !hidesBroadcast(a) &&
         !hidesBroadcast(b);
}

void InputSizes::noteNumber(Dim size, Dim wanted) {
  if (auto axis = axes.find(size); axis != axes.end() && wanted.constant() && regions.size() == 1)
    axis->second.required = wanted.constant();
}

void InputSizes::noteRequired(const Emitter &emitter, Dim a, Dim b) {
  if (a == b || emitter.depth() != regions.back().depth)
    return;
  noteNumber(a, b);
  noteNumber(b, a);
  Dim difference = a - b;
  for (auto [first, second] : namesakesIn(difference, 0))
    if (isPlainIn(difference, first) && isPlainIn(difference, second) && difference.substitute(second, first) == 0)
      return record({first, second});
}

bool InputSizes::shareAnInput(Pair pair) const {
  const Region &region = regions.back();
  Dim first = region.resolve(pair.first), second = region.resolve(pair.second);
  llvm::StringSet<> inputs;
  for (const auto &[symbol, axis] : axes)
    if (region.resolve(symbol) == first)
      inputs.insert(axis.input);
  return llvm::any_of(axes, [&](const auto &each) {
    return inputs.contains(each.second.input) && region.resolve(each.first) == second;
  });
}

void InputSizes::trustEqual(Dim a, Dim b) {
  if (!areAlike(a, b))
    return;
  a = regions.back().resolve(a);
  b = regions.back().resolve(b);
  if (a == b)
    return;
  SmallVector<Pair> pairs = namesakesIn(a, b);
  llvm::erase_if(pairs, [&](Pair pair) { return shareAnInput(pair); });
  auto tryToTrust = [&](ArrayRef<Pair> chosen) {
    Region trial{};
    for (Pair pair : chosen)
      trial.unite(pair);
    if (trial.resolve(a) != trial.resolve(b))
      return false;
    for (Pair pair : chosen)
      if (!shareAnInput(pair))
        record(pair);
    return true;
  };
  if (llvm::any_of(pairs, tryToTrust))
    return;
  for (auto [number, first] : llvm::enumerate(pairs))
    for (Pair second : llvm::drop_begin(pairs, number + 1))
      if (tryToTrust({first, second}))
        return;
}

void InputSizes::declareRequired(GraphDef &graph, const ShapeOptions &options) const {
  for (const auto &[symbol, axis] : axes)
    if (axis.required && !options.dims.contains(symbol.str()))
      std::ranges::find(graph.inputs, axis.input, &InputDef::name)->shape->at(axis.position) = *axis.required;
}

bool InputSizes::decide(Dim condition) const { return axesIn(condition).size() == condition.leaves().size(); }

Message InputSizes::explain(Dim condition) const {
  Shape symbols = axesIn(condition);
  Message message;
  if (symbols.size() < 2 || symbols.size() > kMostAxes)
    return message;
  for (Dim symbol : symbols)
    message = Message::of(message, symbol == symbols.front() ? "; " : ", ", "input '", axes.at(symbol).input, "' has ",
                          symbol, " along axis ", std::to_string(axes.at(symbol).position));
  return message;
}

InputSizes::Branch::Branch(Emitter &emitter, const GraphDef &graph) : emitter(emitter) {
  InputSizes &sizes = *emitter.inputSizes;
  Region outside = sizes.regions.back();
  for (auto [first, second] : sizes.found[&graph])
    emitter.require(-abs(outside.resolve(first) - outside.resolve(second)), "the branch that runs needs one size for '",
                    first.str(), "'");
  sizes.enter(&graph, emitter.depth());
}

Tensor InputSizes::Branch::adopt(Tensor outer) const {
  const Region &region = emitter.inputSizes->regions.back();
  auto resolved = [&](ArrayRef<Dim> dims) {
    return llvm::map_to_vector(dims, [&](Dim dim) { return region.resolve(dim); });
  };
  Value value = outer.value();
  if (auto sizes = value.getDefiningOp<graph::DimsOp>(); sizes && resolved(sizes.getValues()) != sizes.getValues())
    value = emitter.literal(outer.element(), typeOf(value).getStaticShape().value(), resolved(sizes.getValues()));
  return Tensor(emitter, emitter.reshape(value, resolved(outer.shape()))).labelled(outer.dataType());
}

} // namespace pliant::importer
