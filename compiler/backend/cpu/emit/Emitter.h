// Writes loops, branches, loads and stores. All their integers are Dims, so that a generator does its index arithmetic
// in plain C++, and the shape algebra works out which accesses are contiguous.
#pragma once

#include "compiler/analysis/Indexing.h"

#include <unordered_map>

namespace pliant::cpu {

using Values = SmallVector<Value>;
using mlir::ValueRange;

struct Buffer {
  Value pointer;
  Type element;
  bool readOnly = false; ///< Nothing writes to it while the kernel runs.
};

inline Buffer asWords(const Buffer &bytes) {
  return {bytes.pointer, mlir::IntegerType::get(bytes.element.getContext(), 32), bytes.readOnly};
}

/// A value is *uniform*, and then a scalar, unless it changes along the vector loop around it; then it is a vector.
class Emitter {
public:
  /// A loop's body gets its index and the carried values, and returns the new ones.
  using Body = llvm::function_ref<Values(Dim, ValueRange)>;
  using Branch = llvm::function_ref<Values()>;

  Emitter(mlir::ImplicitLocOpBuilder &builder, int64_t width) : b(builder), width(width) {}

  /// What is emitted while one lives is reused only until it ends.
  class Scope {
  public:
    explicit Scope(Emitter &emitter);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope() { emitter.scopes.pop_back(); }

  private:
    Emitter &emitter;
  };

  void define(Dim symbol, Value value) { scopes.back().dims[symbol] = value; }
  /// A fresh index that stands for `value`, an i64 or a vector of them, which must lie in [0, extent) where it is used.
  Dim nameIndex(Value value, Dim extent);
  /// Hides how `value` is made from the algebra, and tells it the extent instead.
  Dim nameIndex(Dim value, Dim extent) { return nameIndex(evaluate(value), extent); }
  Value evaluate(Dim dim);
  bool isUniform(ArrayRef<Dim> dims);

  /// Over [begin, end), which must lie within [0, extent). `mostTrips` is for a bound that the algebra cannot see.
  Values loop(Dim begin, Dim end, Dim extent, ValueRange carried, Body body, int64_t mostTrips = kAnySize.most);
  void loop(Dim begin, Dim end, Dim extent, llvm::function_ref<void(Dim)> body);
  void loop(Dim extent, llvm::function_ref<void(Dim)> body) { loop(0, extent, extent, body); }
  /// Over every index of `shape`, the last axis innermost.
  Values loopNest(ArrayRef<Dim> shape, ValueRange carried, llvm::function_ref<Values(Index, ValueRange)> body);

  /// Over vectors [begin, end) of an axis of `extent` elements, whose last vector is masked if it is partial. The body
  /// gets the index of an element. It is copied `copies` times, each copy carrying its own share of the values.
  Values vectorLoop(Dim extent, Dim begin, Dim end, int64_t copies, ValueRange carried, Body body);
  void vectorLoop(Dim extent, Dim begin, Dim end, int64_t copies, llvm::function_ref<void(Dim)> body);
  /// Just vector number `vector` of the axis.
  Values atVector(Dim extent, Dim vector, bool maybePartial, llvm::function_ref<Values(Dim)> body);

  /// Whether `dim >= 0`, as an i1 that is uniform wherever that can be proved. Null if it always holds.
  Value isNonNegative(Dim dim);
  /// Whether `index` lies inside `shape`, likewise.
  Value isInside(ArrayRef<Dim> index, ArrayRef<Dim> shape);
  Value both(Value a, Value c);
  /// `taken` in the lanes where `condition` holds, and `otherwise` in the rest. Neither touches memory for other lanes.
  Values branch(Value condition, Branch taken, Branch otherwise);
  void when(Value condition, llvm::function_ref<void()> taken, llvm::function_ref<void()> otherwise = nullptr);
  /// The number of the vector that the innermost vector loop is at.
  Dim currentVector() const { return scopes.back().lanes.vector; }
  /// Lanes that are masked off by the loop or a branch. Null if there are none.
  Value mask() const { return scopes.back().lanes.mask; }

  Value load(const Buffer &buffer, Dim offset);
  void store(const Buffer &buffer, Dim offset, Value value);
  /// Stores value i at `offset + i`, where `offset` grows by the number of values from lane to lane.
  void storeInterleaved(const Buffer &buffer, Dim offset, ValueRange values);
  /// A whole vector at a uniform offset, whatever the loop around it.
  Value loadVector(const Buffer &buffer, Dim offset);
  void storeVector(const Buffer &buffer, Dim offset, Value value);
  /// The buffer that starts `offset` elements in, which must be uniform.
  Buffer at(const Buffer &buffer, Dim offset);
  /// The same buffer, but LLVM cannot see how it relates to others. Given rows a run-time distance apart, it would
  /// otherwise step an offset for each of them, and not one for all.
  Buffer unrelated(const Buffer &buffer);
  /// Asks for the line `bytes` in to be brought to this level of the cache. The address need not be valid.
  void prefetch(const Buffer &buffer, Dim bytes, uint32_t level = 2);

  Value constant(int64_t value);
  Value zero(Type element);
  Value splat(Value value);
  /// Makes all of them vectors if one is.
  Values alike(ValueRange values);
  /// Combines the lanes pairwise into a scalar, in an order that depends only on the width.
  Value foldLanes(Value vector, llvm::function_ref<Value(Value, Value)> combine);
  /// Of as many vectors as they have lanes.
  Values transposeSquare(Values vectors);
  Value select(Value condition, Value taken, Value otherwise);

  /// Memory of the values of tensors, for as long as the current scope lasts.
  Value recall(const Element &element) const;
  void remember(const Element &element, Value value);

  mlir::ImplicitLocOpBuilder &b;
  const int64_t width;

private:
  /// In a vector loop, `index` is `width*vector + lane`.
  struct Lanes {
    Dim index, vector, spread, lane;
    Value mask;
  };
  struct State {
    Lanes lanes;
    std::unordered_map<Dim, Value> dims;
    llvm::DenseMap<Value, SmallVector<std::pair<Index, Value>, 1>> elements;
  };
  /// Where the lanes of an access lie: `stride` apart from `first`, if they are evenly spaced.
  struct Spread {
    Dim first;
    std::optional<Dim> stride;
  };

  Dim spreadOverLanes(Dim dim) const;
  Spread spreadOf(Dim offset);
  Value lookup(Dim dim) const;
  Value evaluateSpread(Dim dim);
  Value evaluateAtom(const Atom &atom);
  Value address(const Buffer &buffer, Dim offset);
  Value allLanes();
  Value loadLanes(const Buffer &buffer, Dim offset);
  Values ifElse(Value condition, Branch taken, Branch otherwise);
  Values inLanes(Value condition, Branch taken, Branch otherwise);

  std::vector<State> scopes{1};
  int64_t nextName = 0;
};

inline bool isVector(Value value) { return isa<mlir::VectorType>(value.getType()); }

/// Lanes that lie close together, at fixed distances from the first, are loaded as one run and shuffled into place,
/// which is several times quicker than a gather. This gives those distances for an `offset` that varies with `lane`,
/// or nothing if they are not like that.
SmallVector<int64_t> closeLanes(Dim offset, Dim lane, int64_t width);

} // namespace pliant::cpu
