// The generator for attention. Only one block of rows of the scores exists at a time, in scratch.
//
//   for each task: a block of queries, from all the heads that share their keys and values
//     if padding is skipped, leave out the queries at either end of the block that see no key
//     pack the keys and values, unless this thread's last task has or the queries are too few for that to pay
//     take the least span of keys that holds the ranges of all the block's queries, and skip the other keys
//     multiply the queries by the keys; scale and mask the scores, and find each row's largest
//     exponentiate, multiply by the values, divide by each row's sum, and run the epilogue
#include "compiler/analysis/Positions.h"
#include "compiler/backend/cpu/dot/ShortTile.h"
#include "compiler/backend/cpu/emit/Arithmetic.h"
#include "compiler/backend/cpu/emit/Sums.h"
#include "compiler/backend/cpu/emit/Transcendental.h"
#include "compiler/backend/cpu/feed/Panels.h"
#include "compiler/backend/cpu/generators/Generators.h"
#include "compiler/backend/cpu/generators/HalfAttention.h"
#include "compiler/backend/cpu/generators/Streaming.h"
#include "compiler/backend/cpu/generators/TileMoves.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace pliant::cpu {
namespace {

using formula::Lanes;

class Attention {
public:
  explicit Attention(Kernel &kernel)
      : kernel(kernel), emit(kernel.emit), op(cast<graph::AttentionOp>(findAnchor(kernel.function))), scores(op),
        mix(op), element(elementOf(op)), width(emit.width), tileRows(kernel.config.registerTile[0]),
        tileVectors(kernel.config.registerTile[1]), streams(kernel.config.packing == Packing::None),
        blockRows(std::max<int64_t>(streams ? 1 : kernel.config.cacheTile[0] / tileRows, 1) * tileRows),
        keys(mix.depth), keyVectors(ceilDiv(keys, width)), rows(mix.rows * scores.sharingHeads),
        depth(scores.product ? scores.product->depth : 0),
        hasDeadRows(op.getVisible() && !streams &&
                    llvm::any_of(llvm::make_pointer_range(kernel.function.front()), movesPositions)) {}

  Launch generate() {
    queries = kernel.allocate(element, blockRows * pitch(depth));
    if (streams) {
      staged = kernel.allocate(element, width * roundUp(depth, width));
      parts = kernel.allocate(element, tileRows * pitch(mix.columns));
    } else {
      keyPanels = kernel.allocate(element, roundUp(keys, kPanel) * roundUp(depth, kPanel));
      valuePanels = kernel.allocate(element, mix.panels() * kPanel * roundUp(keys, kPanel));
    }
    weights = kernel.allocate(element, min(rows, blockRows) * pitch(keys));
    mixed = kernel.allocate(element, blockRows * pitch(mix.columns));
    perRow = kernel.allocate(element, blockRows);

    Shape groups = mix.batch;
    if (!groups.empty())
      groups.back() = floorDiv(groups.back(), scores.sharingHeads);
    Shape space = groups;
    space.push_back(ceilDiv(rows, blockRows));
    Dim tasks = kernel.forEachTask(space, [&](Index task) {
      firstRow = task.pop_back_val() * blockRows;
      count = emit.nameIndex(min(rows - firstRow, blockRows), blockRows + 1);
      group = task;
      if (hasDeadRows)
        dropDeadRows();
      emit.when(hasDeadRows ? emit.isNonNegative(count - 1) : Value(), [&] { attend(offsetOf(group, groups)); });
    });
    constexpr int64_t kSoftmaxCycles = 12, kPackingRows = 8;
    return {tasks, product(groups) * roundUp(keyVectors, tileVectors) * (rows + kPackingRows) *
                       (ceilDiv(depth + mix.columns, 2) + kSoftmaxCycles)};
  }

private:
  /// The keys [begin, end).
  struct Span {
    Dim begin, end;
  };

  /// A line of padding keeps the rows of a register tile in different sets of the cache.
  static Dim pitch(Dim length) { return roundUp(length, kPanel) + kPanel; }
  Lanes lanes(Value value) { return {&emit.b, value}; }
  Value splat(double number) { return lanes(emit.splat(emit.zero(element))).constant(number).value; }
  Span vectorsOf(Span span) const { return {floorDiv(span.begin, width), ceilDiv(span.end, width)}; }

  /// Those of a tile. Rows past the block's last repeat it.
  RowBuffers rowsOf(const Buffer &buffer, Dim length) {
    return llvm::map_to_vector(llvm::seq(tileRows),
                               [&](int64_t row) { return emit.at(buffer, min(row, count - 1) * pitch(length)); });
  }

  Index batchOf(Dim member) {
    Index index = group;
    if (!index.empty())
      index.back() = index.back() * scores.sharingHeads + member;
    return index;
  }

  /// The batch index and the query of one of the group's rows. Heads vary fastest, so that a block's queries are near
  /// each other and see nearly the same keys.
  std::pair<Index, Dim> placeOf(Dim row) {
    row = emit.nameIndex(row, rows);
    return {batchOf(emit.nameIndex(mod(row, scores.sharingHeads), scores.sharingHeads)),
            emit.nameIndex(floorDiv(row, scores.sharingHeads), mix.rows)};
  }

  /// Gives `body` each row's number in the block, batch index and query.
  void forEachRow(llvm::function_ref<void(Dim, const Index &, Dim)> body) {
    emit.loop(0, count, blockRows, [&](Dim row) {
      auto [batch, query] = placeOf(firstRow + row);
      body(row, batch, query);
    });
  }

  /// A query's `first` and `end`, as they are given. Empty if it sees every key.
  Values rangeOf(const Index &batch, Dim query) {
    auto read = [&](Value bound) { return kernel.element(bound, mix.leftIndex(batch, query, {}, 0)); };
    return op.getVisible() ? Values{read(op.getFirst()), read(op.getEnd())} : Values();
  }

  Span clamped(ValueRange range) {
    Lanes end = formula::atLeast(formula::atMost(lanes(range[1]), lanes(emit.evaluate(keys))), 0);
    Lanes begin = formula::atLeast(formula::atMost(lanes(range[0]), end), 0);
    return {emit.nameIndex(begin.value, keys + 1), emit.nameIndex(end.value, keys + 1)};
  }

  Value isVisible(const Index &batch, Dim query, Dim key) {
    return kernel.element(op.getVisible(), mix.leftIndex(batch, query, {}, key));
  }

  /// The least span that holds the ranges of `number` rows from `first` on, which are at most `most`.
  Span spanOfRows(Dim first, Dim number, Dim most) {
    if (!op.getVisible())
      return {0, keys};
    auto widen = [&](Dim row, ValueRange before) {
      auto [batch, query] = placeOf(first + row);
      Values own = rangeOf(batch, query);
      Value isSome = (lanes(own[0]) < lanes(own[1])).value;
      return Values{emit.select(isSome, formula::atMost(lanes(own[0]), lanes(before[0])).value, before[0]),
                    emit.select(isSome, formula::atLeast(lanes(own[1]), lanes(before[1])).value, before[1])};
    };
    return clamped(emit.loop(0, number, most, {emit.evaluate(keys), emit.constant(0)}, widen));
  }

  void attend(Dim groupNumber) {
    if (!streams)
      kernel.prepareOnce(groupNumber, [&] { packKeysAndValues(); });
    loadQueries();
    Span live = spanOfRows(firstRow, count, blockRows);
    computeScores(live);
    exponentiate(live);
    mixValues(live);
    if (op.getVisible())
      leaveOutHiddenValues();
    finish();
  }

  /// Finishes the block's rows that have an empty range, and narrows it to the least run that holds the others.
  void dropDeadRows() {
    auto widen = [&](Dim row, ValueRange before) {
      auto [batch, query] = placeOf(firstRow + row);
      Values own = rangeOf(batch, query);
      auto keep = [&] {
        return Values{formula::atMost(lanes(emit.evaluate(row)), lanes(before[0])).value, emit.evaluate(row + 1)};
      };
      return emit.branch((lanes(own[0]) < lanes(own[1])).value, keep, [&] {
        Value zero = emit.zero(element), nan = lanes(zero).constant(std::numeric_limits<double>::quiet_NaN()).value;
        Value value = op.getZeroNans() ? zero : emit.select(emit.isNonNegative(keys - 1), nan, zero);
        emit.vectorLoop(mix.columns, 0, ceilDiv(mix.columns, width), 1,
                        [&](Dim column) { kernel.finishFrom(op, mix.resultIndex(batch, query, column), value); });
        return Values(before);
      });
    };
    Values run = emit.loop(0, count, blockRows, {emit.evaluate(count), emit.constant(0)}, widen);
    firstRow = emit.nameIndex(firstRow + emit.nameIndex(run[0], blockRows + 1), rows + 1);
    count = emit.nameIndex(formula::atLeast(lanes(run[1]) - lanes(run[0]), 0).value, blockRows + 1);
  }

  void packKeysAndValues() {
    Dim end = spanOfRows(0, rows, rows).end;
    if (scores.product)
      packBlock(kernel, *scores.product, scores.productBatch(batchOf(0)), {0, depth, 0, ceilDiv(end, width)}, keyPanels,
                roundUp(depth, kPanel));
    packBlock(kernel, mix, batchOf(0), {0, end, 0, ceilDiv(mix.columns, width)}, valuePanels, roundUp(keys, kPanel));
    if (inHalves && scores.product)
      pairSteps(kernel, keyPanels, ceilDiv(end, width), depth, roundUp(depth, kPanel));
    if (inHalves)
      pairSteps(kernel, valuePanels, ceilDiv(mix.columns, width), end, roundUp(keys, kPanel));
  }

  void loadQueries() {
    if (!scores.product)
      return;
    forEachRow([&](Dim row, const Index &batch, Dim query) {
      emit.vectorLoop(depth, 0, ceilDiv(depth, width), 4, [&](Dim position) {
        Index index = scores.product->leftIndex(scores.productBatch(batch), query, {}, position);
        Value element = kernel.element(scores.product->left, index);
        if (inHalves)
          storeHalves(kernel, emit.at(queries, row * pitch(depth)), emit.currentVector() * width, element);
        else
          emit.store(queries, row * pitch(depth) + position, element);
      });
    });
  }

  /// A vector of a query's scores, given the product there and the query's range. A hidden key gets minus infinity.
  Value scoreAt(const Index &batch, Dim query, Dim key, Value given, ValueRange range) {
    if (scores.product)
      kernel.redirect(scores.product->op->getResult(0), [given](ArrayRef<Dim>) { return given; });
    Value hidden = splat(-std::numeric_limits<double>::infinity());
    Value score = emit.splat(kernel.element(scores.tensor, mix.leftIndex(batch, query, {}, key)));
    score = emit.select(emit.mask(), score, hidden);
    if (!op.getVisible())
      return score;
    score = emit.select(isVisible(batch, query, key), score, hidden);
    auto holds = [&](Dim first, Dim last) {
      Values all = emit.alike({range[0], emit.evaluate(first), emit.evaluate(last), range[1]});
      return ((lanes(all[0]) <= lanes(all[1])) & (lanes(all[2]) < lanes(all[3]))).value;
    };
    // Only a vector that is not wholly inside the range needs a test for each lane.
    Dim place = emit.currentVector() * width;
    return emit.branch(
        holds(place, place + width - 1), [&] { return Values{score}; },
        [&] { return Values{emit.select(holds(key, key), score, hidden)}; })[0];
  }

  /// Leaves each row's largest score in `perRow`.
  void computeScores(Span span) {
    Span live = vectorsOf(span);
    if (scores.product && streams) {
      streamKeys(kernel, *scores.product, scores.productBatch(batchOf(0)), rowsOf(queries, depth), live.begin, live.end,
                 rowsOf(weights, keys), staged);
    } else if (scores.product) {
      // A last block that lacks only one vector repeats another; fewer go one by one.
      Dim blocks = floorDiv(live.end - live.begin + (tileVectors > 2), tileVectors);
      emit.loop(0, blocks, keyVectors,
                [&](Dim block) { multiplyKeys(live.begin + block * tileVectors, tileVectors, live.end); });
      emit.loop(live.begin + blocks * tileVectors, live.end, keyVectors,
                [&](Dim vector) { multiplyKeys(vector, 1, live.end); });
    }
    forEachRow([&](Dim row, const Index &batch, Dim query) {
      Buffer own = emit.at(weights, row * pitch(keys));
      Values range = rangeOf(batch, query);
      // A NaN need not become the largest: it reaches the row's sum by itself.
      auto larger = [&](Value a, Value x) { return formula::atLeast(lanes(a), lanes(x)).value; };
      Values start(2, splat(-std::numeric_limits<double>::infinity()));
      Values largest = emit.vectorLoop(keys, live.begin, live.end, 2, start, [&](Dim key, ValueRange before) {
        Dim place = emit.currentVector() * width;
        Value score = scoreAt(batch, query, key, emit.loadVector(own, place), range);
        emit.storeVector(own, place, score);
        return Values{larger(before[0], score)};
      });
      emit.store(perRow, row, emit.foldLanes(larger(largest[0], largest[1]), larger));
    });
  }

  /// Multiplies each tile of the block's rows of `left` by `columns`, into `sums` at the given offsets. Unless `pass`
  /// is 0, it adds to what is there.
  void multiplyBlock(Tile tile, Buffer left, Dim leftPitch, Dim steps, const Buffer &sums, Dim sumPitch,
                     ArrayRef<Dim> offsets, Dim pass) {
    tile.dot = dot;
    if (inHalves) {
      left = asWords(left);
      tile.columns = llvm::map_to_vector(tile.columns, asWords);
    }
    emit.loop(0, ceilDiv(count, tileRows), blockRows / tileRows, [&](Dim number) {
      auto withRows = [&](int64_t present) {
        Shape places;
        tile.rows.clear();
        for (int64_t row = 0; row < present; ++row) {
          Buffer start = emit.at(left, (number * tileRows + row) * leftPitch);
          tile.rows.push_back({leftPitch.constant() ? start : emit.unrelated(start)});
          for (Dim offset : offsets)
            places.push_back((number * tileRows + row) * sumPitch + offset);
        }
        Values totals = tile.multiply(kernel, steps, steps, Values(places.size(), splat(0)));
        auto withEarlier = [&] {
          return addEach(emit, totals,
                         llvm::map_to_vector(places, [&](Dim place) { return emit.loadVector(sums, place); }));
        };
        totals = emit.branch(emit.isNonNegative(-pass), [&] { return totals; }, withEarlier);
        for (auto [place, total] : llvm::zip_equal(places, totals))
          emit.storeVector(sums, place, total);
      };
      Dim first = number * tileRows;
      forFullOrShortTile(emit, count - first, hasDeadRows ? count : rows, tileRows, withRows, [&] {
        ShortTile work{.tile = tile,
                       .rows = count - first,
                       .steps = steps,
                       .mostSteps = steps,
                       .sumPitch = sumPitch,
                       .pass = pass};
        for (Dim offset : offsets)
          work.sums.push_back(emit.at(sums, first * sumPitch + offset));
        multiplyShortTile(kernel, work, [&](Dim row, Dim) { return emit.at(left, (first + row) * leftPitch); });
      });
    });
  }

  void multiplyKeys(Dim first, int64_t vectors, Dim end) {
    Tile tile;
    Shape offsets;
    for (int64_t j = 0; j < vectors; ++j) {
      Dim vector = j + 1 < vectors || vectors <= 2 ? first + j : min(first + j, end - 1);
      tile.columns.push_back(emit.at(keyPanels, panelOffset(vector, width, roundUp(depth, kPanel))));
      offsets.push_back(vector * width);
    }
    multiplyBlock(tile, queries, pitch(depth), floorDiv(depth, stepTerms), weights, pitch(keys), offsets, /*pass=*/0);
  }

  /// Replaces each row's largest score in `perRow` with the sum of its weights.
  void exponentiate(Span span) {
    Span live = vectorsOf(span);
    emit.loop(0, count, blockRows, [&](Dim row) {
      Buffer own = emit.at(weights, row * pitch(keys));
      Lanes largest = lanes(emit.splat(emit.load(perRow, row)));
      Value sum = sumLoop(emit, live.begin, live.end, keyVectors, splat(0), [&](Dim vector, ValueRange before) {
        Lanes weight = formula::expOfNonPositive(lanes(emit.loadVector(own, vector * width)) - largest);
        if (inHalves)
          storeHalves(kernel, own, vector * width, weight.value);
        else
          emit.storeVector(own, vector * width, weight.value);
        return Values{(weight + lanes(before[0])).value};
      })[0];
      emit.store(perRow, row, emit.foldLanes(sum, [&](Value a, Value x) { return (lanes(a) + lanes(x)).value; }));
    });
  }

  ValuePasses passesOver(Span span) { return {kernel, keys, span.begin, span.end, stepTerms}; }

  void mixValues(Span live) {
    ValuePasses passes = passesOver(live);
    Dim vectors = ceilDiv(mix.columns, width);
    int64_t own = vectors.constant() > 0 ? *ceilDiv(vectors, ceilDiv(vectors, tileVectors)).constant() : tileVectors;
    if (streams)
      return streamValues(kernel, mix, batchOf(0), rowsOf(weights, keys), passes, own, rowsOf(mixed, mix.columns),
                          rowsOf(parts, mix.columns));
    emit.loop(ceilDiv(vectors, own), [&](Dim block) {
      passes.forEach([&](Dim pass, Dim key, Dim steps) {
        Tile tile;
        Shape offsets;
        for (int64_t j = 0; j < own; ++j) {
          Dim vector = min(block * own + j, vectors - 1);
          tile.columns.push_back(
              emit.at(valuePanels, panelOffset(vector, width, roundUp(keys, kPanel)) + key * kPanel));
          offsets.push_back(vector * width);
        }
        multiplyBlock(tile, emit.at(weights, key), pitch(keys), steps, mixed, pitch(mix.columns), offsets, pass);
      });
    });
  }

  /// Whether a row of `mixed` holds an infinity or a NaN.
  Value isSpoilt(const Buffer &row) {
    Value marks = emit.splat(emit.zero(emit.b.getI1Type()));
    marks = emit.vectorLoop(mix.columns, 0, ceilDiv(mix.columns, width), 1, marks, [&](Dim column, ValueRange before) {
      Value isMarked = emit.both(emit.mask(), formula::isNan(lanes(emit.load(row, column)) * 0).value);
      return Values{(lanes(before[0]) | lanes(emit.splat(isMarked))).value};
    })[0];
    return mlir::vector::ReductionOp::create(emit.b, mlir::vector::CombiningKind::OR, marks);
  }

  /// The block's product takes each hidden value with a weight of 0, which gives NaN unless the value is finite. Such a
  /// value spoils every row, the first among them. Each is then summed again without its hidden values.
  void leaveOutHiddenValues() {
    emit.when(isSpoilt(mixed), [&] {
      forEachRow([&](Dim row, const Index &batch, Dim query) {
        Buffer sums = emit.at(mixed, row * pitch(mix.columns));
        emit.when(emit.both(isSpoilt(sums), (lanes(emit.load(perRow, row)) > 0).value), [&] {
          Span own = clamped(rangeOf(batch, query));
          Buffer ownWeights = emit.at(weights, row * pitch(keys));
          auto sees = [&](Dim key) { return isVisible(batch, query, key); };
          if (inHalves)
            mixVisibleHalves(
                kernel, {dot, ownWeights, valuePanels, sums, ceilDiv(mix.columns, width), keys, passesOver(own).length},
                own.begin, own.end, sees);
          else
            sumVisibleValues(kernel, mix, batch, ownWeights, passesOver(own), sums, sees);
        });
      });
    });
  }

  void finish() {
    forEachRow([&](Dim row, const Index &batch, Dim query) {
      Lanes sum = lanes(emit.load(perRow, row)), one = sum.constant(1);
      Value scale = emit.select(emit.isNonNegative(keys - 1), (one / sum).value, one.value);
      emit.vectorLoop(mix.columns, 0, ceilDiv(mix.columns, width), 4, [&](Dim column) {
        Values pair = emit.alike({emit.load(mixed, row * pitch(mix.columns) + column), scale});
        Value value = (lanes(pair[0]) * lanes(pair[1])).value;
        if (op.getZeroNans())
          value = emit.select((sum > 0).value, value, emit.zero(element));
        kernel.finishFrom(op, mix.resultIndex(batch, query, column), value);
      });
    });
  }

  Kernel &kernel;
  Emitter &emit;
  graph::AttentionOp op;
  Scores scores;
  StoredProduct mix; ///< The weights times the values.
  Type element;
  int64_t width, tileRows, tileVectors;
  bool streams;
  int64_t blockRows;
  Dim keys, keyVectors, rows, depth;
  bool hasDeadRows; ///< Padding is skipped, so many queries may see nothing.
  const Dot *dot = attentionDot(kernel, op, scores);
  /// If so, queries, weights and panels are bfloat16, in the first half of the room that f32 would take.
  bool inHalves = dot != &kMultiplyAdd;
  int64_t stepTerms = inHalves ? 2 : 1;
  Buffer queries, keyPanels, valuePanels, staged, parts, weights, mixed, perRow;

  // The task at hand.
  Index group;
  Dim firstRow, count;
};

Variants configureAttention(mlir::func::FuncOp function, const Target &target) {
  Value result = findAnchor(function)->getResult(0);
  int64_t width = lanesOf(elementOf(result), target);
  TileShape tile = chooseTile(Dim::symbol("keys"), width, target);
  // A few tiles of rows pass over each piece of the keys and values while it is in L1.
  constexpr int64_t kTilesInBlock = 4;
  int64_t passKeys = target.l1Bytes / 2 / (tile.vectors * target.vectorBytes);
  Variant packed{{{.registerTile = {tile.rows, tile.vectors},
                   .cacheTile = {kTilesInBlock * tile.rows, passKeys},
                   .packing = Packing::Scratch},
                  {GeneratorId::Attention, width}}};
  // A few queries can meet many keys only where those are not their own sequence's. Each reads the keys again, from a
  // cache of the CPU, which for so few costs less than to pack them.
  constexpr int64_t kFewQueries = 8, kMostHeads = 8, kKeysAhead = 64;
  auto op = cast<graph::AttentionOp>(findAnchor(function));
  StoredProduct mix(op);
  Scores scores(op);
  int64_t heads = scores.sharingHeads;
  if (provablyLessEqual(2, mix.rows) || mix.rows == mix.depth || heads > kMostHeads || runsAlongSteps(mix) ||
      (scores.product && !runsAlongSteps(*scores.product)))
    return {packed};
  int64_t vectors = std::clamp<int64_t>((target.vectorRegisters - heads - 2) / heads, 1, 8);
  Variant streaming{{{.registerTile = {heads, vectors}, .cacheTile = {heads, passKeys}, .lookahead = kKeysAhead},
                     {GeneratorId::Attention, width}},
                    provablyLessEqual(mix.rows, kFewQueries) ? 0 : kFewQueries - mix.rows};
  return streaming.guard == 0 ? Variants{streaming} : Variants{streaming, packed};
}

void offerAttention(Moves &moves, mlir::func::FuncOp function, const Target &target) {
  auto op = cast<graph::AttentionOp>(findAnchor(function));
  StoredProduct mix(op);
  int64_t rows = moves.sizeOf(mix.rows * Scores(op).sharingHeads), keys = moves.sizeOf(mix.depth);
  offerPackings(moves, configureAttention(function, target));
  if (moves.from.lowering.packing == Packing::None)
    return moves.vary("lookahead", &LoweringConfig::lookahead, {0, 32, 64, 128, 256});
  if (CompilationInfo to = moves.from; op->hasAttr(kInHalvesAttr) && target.hasHalfDot() && !target.hasTileDot()) {
    to.lowering.dot = to.lowering.dot.empty() ? kMultiplyAdd.name : "";
    moves.offer("dot " + to.lowering.dot, to);
  }
  offerTiles(moves, rows, std::max(keys, moves.sizeOf(mix.columns)), target);
  // A block's scores must stay in L2.
  int64_t mostRows = target.l2Bytes / 2 / std::max<int64_t>(keys * typeOf(op).getElementBytes(), 1);
  moves.scaleCacheTile("queries", 0, moves.from.lowering.registerTile[0], {1, std::max<int64_t>(mostRows, 16)}, rows);
  moves.scaleCacheTile("keys", 1, kPanel, {2 * kPanel, 1 << 16}, keys);
}

Launch generateAttention(Kernel &kernel) { return Attention(kernel).generate(); }

} // namespace

const Generator kAttention{.matches = hasAnchor<graph::AttentionOp>,
                           .configure = configureAttention,
                           .offer = offerAttention,
                           .emit = emitWith<generateAttention>};

} // namespace pliant::cpu
