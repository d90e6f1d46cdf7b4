// The generator for any group without an anchor. It loops over the result, inlining everything:
//
//   for each task: a row, or a piece of one
//     for each reduction that the whole row shares: compute it
//     for each vector of the row: compute it and store it
//
// If the vector axis is not one of the row's, the lanes hold different rows, and its loop goes outside instead.
#include "compiler/analysis/Access.h"
#include "compiler/analysis/Pivots.h"
#include "compiler/backend/cpu/generators/Generators.h"
#include "compiler/ir/Functions.h"
#include "compiler/support/Error.h"

namespace pliant::cpu {
namespace {

/// How the result divides into rows.
struct Rows {
  explicit Rows(mlir::func::FuncOp function);

  Value result;
  bool isPart; ///< Of a larger tensor, so that only its last axis need be contiguous.
  Index root;
  llvm::MapVector<Value, Accesses> accesses;
  /// The reductions and pivots that a row shares, and the costly values that several passes over it read, in program
  /// order.
  SmallVector<Value> hoisted;
  /// Which axes pick a row. All do if nothing is hoisted.
  SmallVector<bool> outer;

private:
  llvm::DenseSet<Value> findShared(ArrayRef<Value> reductions) const;
};

/// Of a hoisted value: whether it is one number for the whole row.
bool isPerRow(Value value) { return value.getDefiningOp<graph::ReduceOp>() || isPivot(value); }

/// What `from` is computed from, short of any reduction's input.
llvm::DenseSet<Value> ingredientsOf(Value from) {
  llvm::DenseSet<Value> found;
  for (SmallVector<Value> pending{from}; !pending.empty();)
    if (Value value = pending.pop_back_val(); found.insert(value).second && value.getDefiningOp())
      if (!value.getDefiningOp<graph::ReduceOp>())
        llvm::append_range(pending, value.getDefiningOp()->getOperands());
  return found;
}

Rows::Rows(mlir::func::FuncOp function)
    : result(resultOf(function)), isPart(!function.getOps<graph::InsertOp>().empty()), root(loopIndex(shapeOf(result))),
      accesses(collectAccesses({result, root})), outer(root.size(), true) {
  SmallVector<Value> reductions;
  for (graph::ReduceOp reduce : function.getOps<graph::ReduceOp>()) {
    const Accesses &all = accesses[reduce];
    auto axes = all.size() == 1 && all[0].repeated ? hoistingAxes(all[0], root) : std::nullopt;
    if (axes && (reductions.empty() || *axes == outer)) {
      outer = *axes;
      reductions.push_back(reduce);
    }
  }
  llvm::DenseSet<Value> shared = findShared(reductions);
  for (graph::MapOp map : function.getOps<graph::MapOp>())
    if (const Accesses &all = accesses[map];
        !reductions.empty() && isPivot(map) && all.size() == 1 && hoistingAxes(all[0], root) == outer)
      shared.insert(map);
  for (Operation &op : function.front().without_terminator())
    if (Value value = op.getResult(0); shared.contains(value) || llvm::is_contained(reductions, value))
      hoisted.push_back(value);
}

llvm::DenseSet<Value> Rows::findShared(ArrayRef<Value> reductions) const {
  llvm::DenseSet<Value> inLastPass = ingredientsOf(result), shared;
  for (Value reduction : reductions)
    for (Value value : ingredientsOf(reduction.getDefiningOp()->getOperand(0))) {
      auto map = value.getDefiningOp<graph::MapOp>();
      const Accesses &all = accesses.find(value)->second;
      if (map && graph::isCostly(map.getFunction()) && inLastPass.contains(value) && all.size() == 1 &&
          all[0].index == root && !all[0].conditional && shapeOf(value) == shapeOf(result))
        shared.insert(value);
    }
  return shared;
}

/// The result's shape with its last `merged` axes as one.
Shape mergeAxes(ArrayRef<Dim> shape, size_t merged) {
  Shape space(shape.drop_back(std::min(merged, shape.size())));
  space.push_back(product(shape.take_back(merged)));
  return space;
}

/// With vectors along the last axis but one, a short last axis is unrolled, and its vectors are shuffled into runs.
std::optional<int64_t> interleavedSize(const Rows &rows, ArrayRef<Dim> space, int64_t axis) {
  constexpr int64_t kLongest = 8;
  std::optional<int64_t> size = space.back().constant();
  bool fits = axis >= 0 && axis + 2 == std::ssize(space) && !provablyLessEqual(space[axis], 1) && size > 1 &&
              size <= kLongest && rows.hoisted.empty() && !rows.isPart && !elementOf(rows.result).isInteger(1);
  return fits ? size : std::nullopt;
}

/// With vectors along another axis and a long last one, squares of the two are transposed in registers.
bool storesSquares(const Rows &rows, ArrayRef<Dim> space, int64_t axis) {
  return axis >= 0 && axis + 1 < std::ssize(space) && !provablyLessEqual(space.back(), 8) &&
         !provablyLessEqual(space[axis], 1) && rows.hoisted.empty() && !elementOf(rows.result).isInteger(1);
}

class LoopNest {
public:
  explicit LoopNest(Kernel &kernel)
      : kernel(kernel), emit(kernel.emit), rows(kernel.function), shape(shapeOf(kernel.result)),
        space(mergeAxes(shape, kernel.config.cacheTile[0])), axis(std::ssize(space) - 1 - kernel.config.vectorAxis),
        outer(rows.outer) {
    auto merged = ArrayRef(rows.outer).take_back(kernel.config.cacheTile[0]);
    if (!rows.hoisted.empty() && merged.size() > 1)
      throw CompileError("illegal compilation_info: the axes of a kernel with row reductions cannot be merged");
    outer.resize(space.size(), true);
  }

  Launch generate() {
    if (storesSquares(rows, space, axis))
      return generateSquares();
    int64_t piece = std::max<int64_t>(kernel.config.cacheTile[1] / emit.width, 1);
    bool acrossRows = axis >= 0 && outer[axis];
    Shape tasks = select(space, true, 1);
    Dim vectors = axis >= 0 ? ceilDiv(space[axis], emit.width) : 0;
    if (acrossRows)
      tasks[axis] = ceilDiv(vectors, piece);
    std::optional<int64_t> interleaved = interleavedSize(rows, space, axis);
    if (interleaved)
      tasks.back() = 1;
    // Rows of no elements need no reductions either.
    tasks.push_back(min(product(select(space, false, 1)), 1));
    for (Value value : rows.hoisted)
      if (!acrossRows && !isPerRow(value))
        caches[value] = kernel.allocate(elementOf(value), product(select(space, false, 1)));

    Dim count = kernel.forEachTask(tasks, [&](Index index) {
      index.pop_back();
      if (!acrossRows)
        return row(index);
      Dim first = index[axis] * piece;
      int64_t copies = rows.hoisted.empty() && !hasLoops() && !interleaved ? kernel.config.registerTile[0] : 1;
      emit.vectorLoop(space[axis], first, min(first + piece, vectors), copies, [&](Dim position) {
        index[axis] = position;
        if (interleaved)
          interleave(index, *interleaved);
        else
          row(index);
      });
    });
    return {count, cycles(count)};
  }

private:
  /// A task is a few vectors of the vector axis, so that it reads runs of cache lines, by all of the last axis.
  Launch generateSquares() {
    int64_t run = 2 * kernel.config.registerTile[0];
    Dim width = emit.width, length = space.back(), vectors = ceilDiv(space[axis], width);
    Buffer squares = kernel.allocate(elementOf(kernel.result), run * width * width);
    Shape tasks(ArrayRef(space).drop_back());
    tasks[axis] = ceilDiv(vectors, run);
    Dim count = kernel.forEachTask(tasks, [&](Index index) {
      Dim first = index[axis] * run;
      auto eachSquare = [&](llvm::function_ref<void(Dim, const Buffer &)> body) {
        emit.loop(first, min(first + run, vectors), vectors,
                  [&](Dim vector) { body(vector, emit.at(squares, (vector - first) * width * width)); });
      };
      index.emplace_back();
      emit.loop(ceilDiv(length, width), [&](Dim block) {
        emit.loop(0, min(length - block * width, width), width, [&](Dim line) {
          eachSquare([&](Dim vector, const Buffer &square) {
            index[axis] = emit.nameIndex(vector * width, space[axis]);
            index.back() = emit.nameIndex(min((block + 1) * width + line, length - 1), length);
            kernel.prefetch(kernel.result, reshapeIndex(index, space, shape));
            index.back() = emit.nameIndex(block * width + line, length);
            emit.atVector(space[axis], vector, true, [&](Dim position) {
              index[axis] = position;
              emit.storeVector(square, line * width, kernel.element(kernel.result, reshapeIndex(index, space, shape)));
              return Values();
            });
          });
        });
        eachSquare([&](Dim vector, const Buffer &square) { storeSquare(square, index, vector, block); });
      });
    });
    return {count, 2 * cycles(count)};
  }

  void storeSquare(const Buffer &square, Index index, Dim vector, Dim block) {
    Dim width = emit.width;
    Values lines =
        llvm::map_to_vector(llvm::seq(emit.width), [&](int64_t line) { return emit.loadVector(square, line * width); });
    for (auto [line, value] : llvm::enumerate(emit.transposeSquare(lines)))
      emit.storeVector(square, static_cast<int64_t>(line) * width, value);
    emit.loop(0, min(space[axis] - vector * width, width), width, [&](Dim line) {
      index[axis] = emit.nameIndex(vector * width + line, space[axis]);
      // These are more streams than the CPU's own prefetcher follows.
      index.back() = emit.nameIndex(min((block + 2) * width, space.back() - 1), space.back());
      auto [target, ahead] = kernel.placeOf(reshapeIndex(index, space, shape));
      emit.prefetch(emit.at(target, ahead), 0);
      emit.atVector(space.back(), block, true, [&](Dim position) {
        index.back() = position;
        auto [buffer, offset] = kernel.placeOf(reshapeIndex(index, space, shape));
        emit.store(buffer, offset, emit.loadVector(square, line * width));
        return Values();
      });
    });
  }

  /// `values` on the outer axes, or on the inner ones, and `rest` on the others.
  Shape select(ArrayRef<Dim> values, bool onOuter, Dim rest) const {
    return llvm::map_to_vector(llvm::zip(values, outer),
                               [&](auto each) { return std::get<1>(each) == onOuter ? std::get<0>(each) : rest; });
  }

  bool hasLoops() const {
    return !kernel.function.getOps<graph::ReduceOp>().empty() || !kernel.function.getOps<graph::WindowOp>().empty();
  }

  void row(const Index &index) {
    for (Value value : rows.hoisted) {
      if (isPerRow(value))
        kernel.element(value, accessAt(value, index));
      else if (caches.contains(value))
        cache(value, index);
    }
    overRow(index, [&](const Index &element) { kernel.finish(reshapeIndex(element, space, shape)); });
  }

  void interleave(Index index, int64_t size) {
    auto [buffer, offset] = kernel.placeOf(reshapeIndex(index, space, shape));
    Values values;
    for (int64_t last = 0; last < size; ++last) {
      index.back() = last;
      values.push_back(kernel.element(kernel.result, reshapeIndex(index, space, shape)));
    }
    emit.storeInterleaved(buffer, offset, values);
  }

  Index accessAt(Value value, const Index &index) {
    return llvm::map_to_vector(rows.accesses[value][0].index, [&](Dim position) {
      return position.substitute([&](Dim leaf) {
        const Dim *found = llvm::find(rows.root, leaf);
        return found == rows.root.end() ? leaf : index[found - rows.root.begin()];
      });
    });
  }

  void cache(Value value, const Index &index) {
    auto slot = [this](ArrayRef<Dim> element) { return offsetOf(select(element, false, 0), select(space, false, 1)); };
    Buffer buffer = caches[value];
    overRow(index, [&](const Index &element) { emit.store(buffer, slot(element), kernel.element(value, element)); });
    kernel.redirect(value, [this, buffer, slot](ArrayRef<Dim> element) { return emit.load(buffer, slot(element)); });
  }

  void overRow(const Index &index, llvm::function_ref<void(const Index &)> body) {
    bool alongRow = axis >= 0 && !outer[axis];
    Shape extents = select(space, false, 1);
    if (alongRow)
      extents[axis] = 1;
    emit.loopNest(extents, {}, [&](Index element, ValueRange) {
      for (auto [position, given, isOuter] : llvm::zip(element, index, outer))
        position = isOuter ? given : position;
      if (!alongRow)
        body(element);
      else
        emit.vectorLoop(space[axis], 0, ceilDiv(space[axis], emit.width), kernel.config.registerTile[0],
                        [&](Dim position) {
                          element[axis] = position;
                          body(element);
                        });
      return Values();
    });
  }

  Dim cycles(Dim tasks) const {
    constexpr int64_t kCyclesPerTask = 20;
    Dim elements = product(shape);
    for (Operation &op : kernel.function.front()) {
      if (auto reduce = dyn_cast<graph::ReduceOp>(op))
        elements = max(elements, typeOf(reduce.getInput()).getNumElements());
      if (auto window = dyn_cast<graph::WindowOp>(op))
        elements = max(elements, typeOf(window).getNumElements() * product(Shape(window.getSizes())));
    }
    return kernel.cyclesFor(elements) + tasks * kCyclesPerTask;
  }

  Kernel &kernel;
  Emitter &emit;
  Rows rows;
  ArrayRef<Dim> shape;
  Shape space;
  int64_t axis; ///< Negative if only the reductions use vectors.
  SmallVector<bool> outer;
  llvm::DenseMap<Value, Buffer> caches;
};

/// Estimates the cycles for each element of the result, in loads and stores, of laying vectors along one axis.
double costOf(Rows &rows, ArrayRef<Dim> space, int64_t axis, int64_t width) {
  constexpr double kLongAxis = 256, kLoopTrips = 32, kPerTask = 8;
  Index index = loopIndex(space), root = reshapeIndex(index, space, shapeOf(rows.result));
  auto lanes = static_cast<double>(axis < 0 || index[axis] == 0 ? 1 : width);
  Dim lane = Dim::index("lane", width), spread = Dim::index("vector", kAnySize.most) * width + lane;
  auto accessCost = [&](Value tensor, const Access &access) {
    Dim offset = offsetOf(access.index, shapeOf(tensor));
    std::optional<Dim> stride = lanes > 1 ? offset.substitute(index[axis], spread).coefficientOf(lane) : Dim(0);
    // Lanes that are not evenly spaced are gathered too, and each needs its own division.
    bool direct = stride && provablyLessEqual(0, *stride) && provablyLessEqual(*stride, 1);
    if (!stride && !access.nested && !access.conditional &&
        !closeLanes(offset.substitute(index[axis], spread), lane, width).empty())
      return 2 / lanes;
    if (!access.nested || lanes > 1)
      return (access.nested ? kLoopTrips : 1) * (direct ? 1 : (stride ? 2 : 8) * lanes) / lanes;
    // The reduction lays the lanes along its own axis, which is taken to be the last.
    auto isReduced = [&](const Atom *leaf) {
      return leaf->kind == Atom::Kind::Index && !usesLeaf(index, Dim::of(leaf));
    };
    if (llvm::none_of(offset.leaves(), isReduced))
      return 1.0;
    bool own = llvm::any_of(access.index.back().leaves(), isReduced);
    return kLoopTrips * (own && !access.conditional ? 1.0 / static_cast<double>(width) : 2);
  };
  double cost = interleavedSize(rows, space, axis) ? 2 / lanes
                : storesSquares(rows, space, axis) ? 5 / lanes
                                                   : accessCost(rows.result, {root});
  for (auto &[tensor, accesses] : collectAccesses({rows.result, root}))
    if (isa<mlir::BlockArgument>(tensor))
      for (const Access &access : accesses)
        cost += accessCost(tensor, access);
  double extent = lanes > 1 ? std::min(kLongAxis, static_cast<double>(space[axis].range().most)) : 1;
  return cost * std::ceil(extent / lanes) * lanes / extent + kPerTask / extent;
}

Variants configureLoops(mlir::func::FuncOp function, const Target &target) {
  Rows rows(function);
  ArrayRef<Dim> shape = shapeOf(rows.result);
  int64_t width = lanesOf(mlir::Float32Type::get(function.getContext()), target), merged = 1, fromLast = 0;
  double best = std::numeric_limits<double>::infinity();
  auto consider = [&](int64_t count, int64_t back) {
    Shape space = mergeAxes(shape, count);
    if (double cost = costOf(rows, space, std::ssize(space) - 1 - back, width); cost <= best)
      std::tie(best, merged, fromLast) = std::tuple(cost, count, back);
  };
  if (rows.hoisted.empty()) {
    for (int64_t back = std::ssize(shape); back > 0; --back)
      consider(1, back);
    // A reduction that feeds no row has loops of its own, and gains nothing from longer ones around it.
    for (int64_t count = 1;
         count <= (function.getOps<graph::ReduceOp>().empty() && !rows.isPart ? std::ssize(shape) : 1); ++count)
      consider(count, 0);
  } else {
    while (fromLast < std::ssize(shape) && shape.end()[-1 - fromLast] == 1)
      ++fromLast;
  }
  // Several vectors at once hide the latency of a reduction; a long body has enough work in it as it is.
  constexpr size_t kShortBody = 24;
  int64_t copies = function.front().getOperations().size() <= kShortBody ? 4 : 2;
  // Where each result takes a whole loop, even a few of them are worth sharing out.
  int64_t piece = function.getOps<graph::ReduceOp>().empty() ? target.l1Bytes / 16 : 4 * width;
  return {{{{.registerTile = {copies}, .cacheTile = {merged, piece}, .vectorAxis = fromLast},
            {GeneratorId::Loops, width}}}};
}

void offerLoops(Moves &moves, mlir::func::FuncOp function, const Target &) {
  for (int64_t copies : {1, 2, 4, 8}) {
    CompilationInfo to = moves.from;
    to.lowering.registerTile = {copies};
    moves.offer("copies " + std::to_string(copies), to);
  }
  const LoweringConfig &config = moves.from.lowering;
  Shape space = mergeAxes(shapeOf(resultOf(function)), config.cacheTile[0]);
  if (Rows(function).hoisted.empty() && config.vectorAxis < std::ssize(space))
    moves.scaleCacheTile("piece", 1, moves.from.translation.vectorWidth, {1, 1 << 20},
                         moves.sizeOf(space.end()[-1 - config.vectorAxis]));
}

Launch generateLoops(Kernel &kernel) { return LoopNest(kernel).generate(); }

} // namespace

const Generator kLoops{.matches = [](mlir::func::FuncOp function) { return !findAnchor(function); },
                       .configure = configureLoops,
                       .offer = offerLoops,
                       .emit = emitWith<generateLoops>};

} // namespace pliant::cpu
