// A GraphBuilder that also keeps what the import has learnt: the checks made, the symbols in use, the values bound.
#pragma once

#include "compiler/import/Message.h"
#include "compiler/ir/Builder.h"

#include "llvm/ADT/StringSet.h"

#include <unordered_set>

namespace pliant::importer {

/// A check that fails whatever the sizes. It dooms the model, unless it is inside a branch that need not run.
struct CertainFault : CompileError {
  using CompileError::CompileError;
};

class InputSizes;

class Emitter : public GraphBuilder {
public:
  using GraphBuilder::GraphBuilder;

  /// Makes sure that `condition` is at least 0, by proof or else by a run-time check that names the current node.
  template <typename... Pieces>
  void require(Dim condition, const Pieces &...pieces) {
    if (!knows(condition))
      check(condition, Message::of(pieces...));
  }
  template <typename... Pieces>
  void requireEqual(Dim a, Dim b, const Pieces &...pieces) {
    noteEqual(a, b);
    require(-abs(a - b), pieces...);
  }
  /// Requires that `size` is not negative, and returns it in a form from which the algebra can tell so.
  template <typename... Pieces>
  Dim requireSize(Dim size, const Pieces &...pieces) {
    require(size, pieces...);
    return max(size, 0);
  }
  /// Notes that `condition` is at least 0, until the present branch ends.
  void assume(Dim condition) { checked.back().insert(condition); }
  /// Whether that has been proved, checked or assumed.
  bool knows(Dim condition) const;
  /// Stops every run that gets here, with exactly this text.
  void alwaysFail(StringRef text);

  /// While one lives, ops go to the end of `block`. The checks made there are forgotten afterwards.
  class Branch {
  public:
    Branch(Emitter &emitter, mlir::Block &block);
    ~Branch();

  private:
    Emitter &emitter;
    InsertionGuard guard;
  };

  /// How many of those live.
  size_t depth() const { return checked.size() - 1; }

  /// A block that may be abandoned. Its values are forgotten in the end, unless an op has taken the region's body.
  struct Trial {
    explicit Trial(Emitter &emitter) : emitter(emitter), block(region.emplaceBlock()) {}
    ~Trial() { emitter.forget(region); }

    Emitter &emitter;
    mlir::Region region;
    mlir::Block &block;
  };

  /// `wanted`, or something like it if that is taken. The name is then taken.
  std::string uniqueName(const std::string &wanted);
  /// Symbols that are bound to `value` will be called after `name`. The first name stays.
  void nameValue(Value value, StringRef name) { valueNames.try_emplace(value, name); }
  bool isNamed(Value value) const { return valueNames.contains(value); }

  /// A tensor of these elements: a constant if they are all numbers.
  Value literal(Type element, ArrayRef<int64_t> shape, ArrayRef<Dim> elements);
  /// The row-major elements of a small integer or boolean tensor, if they follow from sizes and from bound values.
  std::optional<Shape> known(Value value);
  /// The same, binding as few values as it takes, and those as early in the graph as possible.
  Shape contents(Value value);
  /// Defines a fresh symbol for each element, right where the value is defined. Once for each value.
  Shape bind(Value value, Range range);
  /// A literal in place of a small tensor whose elements are known or constant; any other is returned as it is.
  Value settle(Value value);

  Shape trips; ///< The number of the trip of each loop that we are in, outermost first.
  InputSizes *inputSizes = nullptr;
  /// For a branch's result whose rank only a run can tell: that rank. It has leading axes of size 1 to make up the
  /// rest.
  llvm::DenseMap<Value, Dim> ranks;
  /// In a StableHLO source: products by weights and what is computed from them, which stay in f32 as in an ONNX model.
  llvm::DenseSet<Value> afterWeights;

private:
  class Evaluation;

  void check(Dim condition, const Message &message);
  void noteEqual(Dim a, Dim b);
  void forget(mlir::Region &region);

  SmallVector<std::unordered_set<Dim>, 1> checked{1}; ///< For the top level, and for each branch that we are in.
  llvm::StringMap<int> symbolNames;                   ///< How often each has been asked for.
  llvm::DenseMap<Value, std::string> valueNames;
  llvm::DenseMap<Value, Shape> bound;
};

/// Whether `contents` and `bind` accept a value: it holds few integers or booleans, and its shape is static.
bool isBindable(Value value);

} // namespace pliant::importer
