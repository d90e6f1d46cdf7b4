#include "compiler/import/Loop.h"

#include "compiler/import/Branch.h"
#include "compiler/import/Contents.h"
#include "compiler/ir/Source.h"
#include "compiler/ir/Symbols.h"

#include "llvm/ADT/ScopeExit.h"

namespace pliant::importer {
namespace {

SmallVector<Value> valuesIn(ArrayRef<Tensor> all) { return llvm::map_to_vector(all, std::mem_fn(&Tensor::value)); }

/// One attempt at a loop, given which sizes of its state change.
class Draft : Emitter::Trial {
public:
  using Changing = SmallVector<SmallVector<bool>>;

  Draft(Emitter &emitter, ArrayRef<Tensor> initial, const Changing &changing, Dim starts)
      : Trial(emitter), initial(initial), stem(nodeNames(emitter.getLoc()).front()), number(carry("trip", 0)),
        goesOn(carry("goes_on", starts, {0, 1})) {
    for (auto [tensor, axes] : llvm::zip(initial, changing)) {
      Shape shape(tensor.shape());
      for (auto [size, changes] : llvm::zip(shape, axes))
        size = changes ? carry("size", size) : size;
      Value argument = block.addArgument(graph::TensorType::get(tensor.element(), shape), emitter.getLoc());
      state.push_back(Tensor(emitter, argument).labelled(tensor.dataType()));
    }
  }

  /// False if it has found more sizes that change.
  bool build(llvm::function_ref<Trip(Dim, const Tensors &)> body, Changing &changing) {
    Emitter::Branch inside(emitter, block);
    emitter.trips.push_back(number);
    llvm::scope_exit leave([&] { emitter.trips.pop_back(); });
    try {
      trip = body(number, state);
    } catch (const TypesDiffer &differ) {
      throw CompileError(differ.what()); // Its condition means nothing outside the loop.
    }
    Changing before = changing;
    Shape next{number + 1, trip.goesOn};
    for (auto [from, to, axes] : llvm::zip_equal(state, trip.state, changing)) {
      if (from.element() != to.element() || from.rank() != to.rank())
        refuse("a trip turns ", from.element(), from.shape(), " into ", to.element(), to.shape(),
               ", but Pliant needs one element type and rank");
      for (auto [size, later, changes] : llvm::zip(from.shape(), to.shape(), axes)) {
        if (changes)
          next.push_back(later);
        changes |= size != later;
      }
    }
    if (changing != before)
      return false;
    findRowShapes(next);
    graph::YieldOp::create(emitter, valuesIn(joined<Tensor>(trip.state, trip.rows)), ArrayRef(next));
    return true;
  }

  Looped finish(Dim most) {
    most = max(min(most, kAnySize.most), 0);
    Dim trips = starts[1] == 1 && trip.goesOn == 1 && most != kAnySize.most ? most : number;
    Looped looped;
    SmallVector<Type> types(region.getArgumentTypes());
    for (auto [row, shape] : llvm::zip(trip.rows, rowShapes))
      types.push_back(graph::TensorType::get(row.element(), trip.joinsRows ? shape : joined(trips, shape)));
    auto op =
        graph::WhileOp::create(emitter, types, valuesIn(initial), ArrayRef<Dim>(min(goesOn, isLess(number, most))),
                               ArrayRef(symbols), ArrayRef(starts));
    op.getBodyRegion().takeBody(region);
    for (auto [result, like] : llvm::zip(op.getResults(), llvm::concat<Tensor>(state, trip.rows))) {
      Tensor tensor(emitter, result);
      (looped.state.size() < state.size() ? looped.state : looped.stacked)
          .push_back(like.isLabelled() ? tensor.labelled(like.dataType()) : tensor);
    }
    return looped;
  }

private:
  Dim carry(StringRef name, Dim start, Range range = kAnySize) {
    starts.push_back(start);
    return symbols.emplace_back(Dim::symbol(emitter.uniqueName(stem + "." + name.str()), range));
  }

  /// A size that only a trip can tell is carried out of the loop, and must be the same each time.
  void findRowShapes(Shape &next) {
    Shape owned = joined(symbolsOwnedBy(block), symbols);
    for (Tensor row : trip.rows) {
      Shape &shape = rowShapes.emplace_back(row.shape());
      if (trip.joinsRows) {
        shape[0] = carry("joined", 0);
        next.push_back(shape[0] + row.size(0));
      }
      for (Dim &size : llvm::drop_begin(shape, trip.joinsRows)) {
        if (!usesAny(size, owned))
          continue;
        Dim given = std::exchange(size, carry("row", 0));
        next.push_back(given);
        emitter.require(-min(number, abs(given - size)), "trip ", number, " gives a row of shape ", row.shape(),
                        ", but the trips before it gave a size of ", size);
      }
    }
  }

  ArrayRef<Tensor> initial;
  std::string stem;
  Shape symbols, starts;
  Dim number, goesOn;
  Tensors state;
  Trip trip;
  SmallVector<Shape> rowShapes;
};

} // namespace

Looped repeat(Emitter &emitter, Dim most, ArrayRef<Tensor> initial, llvm::function_ref<Trip(Dim, const Tensors &)> body,
              Dim starts) {
  Draft::Changing changing;
  for (Tensor tensor : initial)
    changing.emplace_back(tensor.rank(), false);
  for (;;)
    if (Draft draft(emitter, initial, changing, starts); draft.build(body, changing))
      return draft.finish(most);
}

Shape symbolsOwnedBy(mlir::Block &block) {
  Shape symbols;
  for (Operation &op : block)
    llvm::append_range(symbols, symbolsDefinedBy(&op));
  return symbols;
}

bool usesAny(Dim size, ArrayRef<Dim> symbols) {
  return llvm::any_of(symbols, [&](Dim symbol) { return size.uses(symbol); });
}

} // namespace pliant::importer
