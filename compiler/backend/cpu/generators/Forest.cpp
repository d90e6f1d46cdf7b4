// Walks decision trees, eight walks at a time:
//
//   for each block of rows, and each group of trees
//     for each tree, for each eight rows: walk them down together, and add each leaf's values to its row's totals
//     for each row that is left over, for each eight trees: likewise
//
// Which way a walk turns cannot be predicted, so a step has no branch, and the loads of eight walks overlap. They are
// scalar because a vector's gathers take longer than as many loads. Either way, a row meets its trees in their order.
#include "compiler/backend/cpu/emit/Arithmetic.h"
#include "compiler/backend/cpu/emit/Formula.h"
#include "compiler/backend/cpu/generators/Generators.h"

namespace pliant::cpu {
namespace {

namespace arith = mlir::arith;
using formula::Lanes;
using formula::State;
using graph::ForestOp;

constexpr int64_t kWalks = 8;

struct Walk {
  Dim row; ///< Within the block.
  Dim tree;
};

class Forest {
public:
  Forest(Kernel &kernel, ForestOp op)
      : kernel(kernel), emit(kernel.emit), op(op), rows(shapeOf(op)[0]), width(shapeOf(op)[2]),
        trees(shapeOf(op.getRoots())[1]), nodeCount(shapeOf(op.getNodes())[0]), blockRows(rowsInBlock()),
        inVectors(!provablyLessEqual(width, kFewValues)), stride(inVectors ? roundUp(width, emit.width) : width),
        totals(kernel.allocate(elementOf(op), blockRows * stride)) {}

  Launch generate() {
    constexpr int64_t kCyclesPerStep = 2, kUsualDepth = 16;
    Dim groups = shapeOf(op)[1];
    Dim tasks = kernel.forEachTask({groups, ceilDiv(rows, blockRows)},
                                   [&](const Index &task) { computeBlock(task[0], task[1] * blockRows); });
    return {tasks, rows * groups * trees * (std::min<int64_t>(op.getDepth(), kUsualDepth) + 2) * kCyclesPerStep};
  }

private:
  /// Up to this many values of a leaf are added as scalars.
  static constexpr int64_t kFewValues = 3;

  Dim perTree(Dim total) const { return floorDiv(total, max(typeOf(op.getRoots()).getNumElements(), 1)); }

  /// A large tree needs many rows to be worth bringing into the cache, while with small trees it is better that the
  /// keys stay there. Few rows are cut finer, for threads to share.
  Dim rowsInBlock() const {
    constexpr int64_t kLeast = 32, kMost = 512, kNodesPerRow = 4, kShares = 4;
    Dim forTree = floorDiv(perTree(nodeCount), kNodesPerRow);
    return roundUp(min(min(max(forTree, kLeast), kMost), max(ceilDiv(rows, kShares), 1)), kWalks);
  }

  void computeBlock(Dim group, Dim firstRow) {
    Dim count = emit.nameIndex(min(rows - firstRow, blockRows), blockRows + 1);
    Dim rounds = floorDiv(count, kWalks);
    keys = emit.at(kernel.bufferOf(op.getKeys()), firstRow * shapeOf(op.getKeys())[1]);
    roots = emit.at(kernel.bufferOf(op.getRoots()), group * trees);
    Value identity = emitIdentity(emit.b, op.getCombiner(), elementOf(op));
    emit.loop(count * stride, [&](Dim place) { emit.store(totals, place, identity); });

    auto eight = [](auto walkOf) { return llvm::map_to_vector(llvm::seq(kWalks), walkOf); };
    emit.when(emit.isNonNegative(rounds - 1), [&] {
      emit.loop(trees, [&](Dim tree) {
        emit.loop(0, rounds, blockRows, [&](Dim round) {
          prefetchPart(min(tree + 1, trees - 1), round, rounds);
          SmallVector<Walk> walks = eight([&](int64_t each) { return Walk{round * kWalks + each, tree}; });
          for (auto [walk, leaf] : llvm::zip(walks, descend(walks)))
            addLeaf(walk.row, leaf);
        });
      });
    });
    emit.loop(rounds * kWalks, count, blockRows, [&](Dim row) {
      emit.loop(ceilDiv(trees, kWalks), [&](Dim round) {
        State leaves = descend(eight([&](int64_t each) { return Walk{row, min(round * kWalks + each, trees - 1)}; }));
        for (int64_t each : llvm::seq(kWalks))
          emit.when(emit.isNonNegative(trees - 1 - round * kWalks - each), [&] { addLeaf(row, leaves[each]); });
      });
    });

    emit.loop(0, count, blockRows, [&](Dim row) {
      emit.loop(width, [&](Dim column) {
        kernel.finishFrom(op, {firstRow + row, group, column}, emit.load(totals, row * stride + column));
      });
    });
  }

  /// Walks meet a tree's cache lines one after another, and wait for each. But its nodes lie together, from its root's
  /// children on, so they can stream in while the tree before it is walked.
  void prefetchPart(Dim tree, Dim part, Dim parts) {
    constexpr int64_t kLine = 64, kCachedBytes = 512 << 10, kMostLines = 128;
    Dim bytes = typeOf(op.getNodes()).getBytes();
    if (provablyLessEqual(bytes, kCachedBytes))
      return;
    Dim first = emit.nameIndex(widened(field(widened(emit.load(roots, tree)), ForestOp::kNext)).value, nodeCount);
    Buffer nodes = emit.at(kernel.bufferOf(op.getNodes()), first * ForestOp::kFields);
    Dim lines = emit.nameIndex(min(ceilDiv(perTree(bytes), kLine * max(parts, 1)), kMostLines), kMostLines + 1);
    emit.loop(lines, [&](Dim line) { emit.prefetch(nodes, (part * lines + line) * kLine); });
  }

  Lanes widened(Value number) const {
    Lanes lanes{&emit.b, number};
    return lanes.width() == 64 ? lanes : lanes.convert<arith::ExtUIOp>(emit.b.getI64Type());
  }

  Value field(Lanes node, ForestOp::Field which) const {
    Dim offset = emit.nameIndex(node.value, nodeCount) * ForestOp::kFields + static_cast<int64_t>(which);
    return emit.load(kernel.bufferOf(op.getNodes()), offset);
  }

  Lanes step(Dim row, Lanes node) const {
    Dim columns = shapeOf(op.getKeys())[1];
    Value key =
        emit.load(emit.at(keys, row * columns), emit.nameIndex(widened(field(node, ForestOp::kColumn)).value, columns));
    Lanes isAbove{&emit.b,
                  arith::CmpIOp::create(emit.b, arith::CmpIPredicate::ult, field(node, ForestOp::kThreshold), key)};
    return widened(field(node, ForestOp::kNext)) + widened(isAbove.value);
  }

  /// The leaf of each walk. Nodes lead only forwards, so all have arrived once a step leaves their sum as it was.
  State descend(ArrayRef<Walk> walks) const {
    // The state is the nodes, then their sum, then the sum a step before.
    auto withSums = [](State nodes, Lanes before) {
      Lanes sum = nodes.front();
      for (Lanes node : llvm::drop_begin(nodes))
        sum = sum + node;
      nodes.append({sum, before});
      return nodes;
    };
    auto advance = [&](const State &state) {
      Emitter::Scope scope(emit);
      State next;
      for (auto [walk, node] : llvm::zip(walks, state))
        next.push_back(step(walk.row, node));
      return withSums(next, state[kWalks]);
    };
    State first = llvm::map_to_vector(walks, [&](const Walk &walk) { return widened(emit.load(roots, walk.tree)); });
    State last = formula::repeatWhile(
        withSums(first, {&emit.b, emit.constant(-1)}),
        [](const State &state) { return unequal(state[kWalks], state.back()); }, advance);
    last.front().value.getDefiningOp()->setAttr(kMostTripsAttr,
                                                emit.b.getI64IntegerAttr(op.getDepthAttr().getInt() + 1));
    last.truncate(kWalks);
    return last;
  }

  void addLeaf(Dim row, Lanes leaf) const {
    Dim number = emit.nameIndex(widened(field(leaf, ForestOp::kValue)).value, shapeOf(op.getValues())[0]);
    Buffer values = emit.at(kernel.bufferOf(op.getValues()), number * width), own = emit.at(totals, row * stride);
    auto combined = [&](Value total, Dim column) {
      return emitCombine(emit.b, op.getCombiner(), elementOf(op), emit.alike({total, emit.load(values, column)}));
    };
    if (!inVectors)
      return emit.loop(width, [&](Dim column) { emit.store(own, column, combined(emit.load(own, column), column)); });
    // The totals are padded to whole vectors, because a masked store does not forward to the next load.
    emit.vectorLoop(width, 0, ceilDiv(width, emit.width), 1, [&](Dim column) {
      Dim start = emit.currentVector() * emit.width;
      emit.storeVector(own, start, combined(emit.loadVector(own, start), column));
    });
  }

  Kernel &kernel;
  Emitter &emit;
  mutable ForestOp op;
  Dim rows, width, trees, nodeCount, blockRows;
  bool inVectors;
  Dim stride; ///< Between the totals of two rows.
  Buffer totals;
  Buffer keys, roots; ///< Those of the present block and group.
};

} // namespace

Launch generateForest(Kernel &kernel, ForestOp op) { return Forest(kernel, op).generate(); }

} // namespace pliant::cpu
