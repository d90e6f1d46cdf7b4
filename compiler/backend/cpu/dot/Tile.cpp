#include "compiler/backend/cpu/dot/Tile.h"

#include "compiler/backend/cpu/emit/Sums.h"

namespace pliant::cpu {

/// Each row needs a pointer in a general register.
constexpr int64_t kMostRows = 8;

static void chooseCount(Emitter &emit, ArrayRef<int64_t> counts, Dim count, llvm::function_ref<void(int64_t)> body) {
  if (counts.empty())
    return;
  Value isFirst = counts.size() > 1 ? emit.isNonNegative(count - counts[0]) : nullptr;
  emit.when(isFirst, [&] { body(counts[0]); }, [&] { chooseCount(emit, counts.drop_front(), count, body); });
}

void Tile::fetchShare(Emitter &emit, ArrayRef<Buffer> next, Dim steps, Dim first, Dim count, Dim allRows) {
  int64_t lineBytes = kPanel * next[0].element.getIntOrFloatBitWidth() / 8;
  aheadBytes = emit.nameIndex(ceilDiv(lineBytes * count, max(allRows, 1)), lineBytes + 1);
  Dim start = emit.nameIndex(floorDiv(first * steps, max(allRows, 1)), steps + 1);
  ahead = llvm::map_to_vector(next, [&](const Buffer &panel) { return emit.at(panel, start * kPanel); });
}

void Tile::fetch(Kernel &kernel, Dim step) const {
  Emitter &emit = kernel.emit;
  for (const Buffer &panel : ahead)
    emit.prefetch(panel, step * aheadBytes);
  for (size_t j = 0; kernel.config.lookahead != 0 && j < columns.size(); j += kPanel / emit.width)
    emit.prefetch(emit.at(columns[j], (step + kernel.config.lookahead) * stride()), 0, /*level=*/1);
}

Values Tile::readColumns(Kernel &kernel, Dim step) const {
  fetch(kernel, step);
  return llvm::map_to_vector(columns,
                             [&](const Buffer &each) { return kernel.emit.loadVector(each, step * stride()); });
}

void Tile::advance(Emitter &emit, Dim steps) {
  for (Buffer &column : columns)
    column = emit.at(column, steps * stride());
  for (Buffer &line : ahead)
    line = emit.at({line.pointer, emit.b.getI8Type()}, steps * aheadBytes);
  if (copies.pointer)
    copies = emit.at(copies, steps * members() * copyPitch);
}

Values Tile::addStep(Kernel &kernel, Dim step, ArrayRef<Buffer> again, Values totals) const {
  Emitter &emit = kernel.emit;
  Values loaded = readColumns(kernel, step);
  for (int64_t member = 0; member < members(); ++member) {
    Dim position = step * members() + member;
    Values right = loaded;
    for (auto [j, vector] : llvm::enumerate(right)) {
      if (member > 0 && isStaged)
        vector = emit.loadVector(columns[j], position * pitch);
      else if (member > 0 && !again.empty())
        vector = emit.loadVector(again[j], step * pitch);
      if (conversion && !isStaged)
        vector = conversion->apply({&emit.b, vector}, member).value;
      if (copies.pointer)
        emit.storeVector(copies, position * copyPitch + static_cast<int64_t>(j) * emit.width, vector);
    }
    Value *total = totals.begin();
    for (const Run &row : rows) {
      Value left = emit.splat(emit.load(row.start, position * row.stride));
      for (Value vector : right) {
        *total = dot->add({&emit.b, left}, {&emit.b, vector}, {&emit.b, *total}).value;
        ++total;
      }
    }
  }
  return totals;
}

Values Tile::multiply(Kernel &kernel, Dim steps, Dim bound, ValueRange sums) const {
  Emitter &emit = kernel.emit;
  int64_t unroll = dot->addTrips ? dot->unroll : kernel.config.unroll;
  // Where no registers are left to hold words for their second halves, they are loaded again.
  SmallVector<Buffer> again;
  if (members() > 1 && rows.size() > 1 && !isStaged &&
      std::ssize(columns) * (std::ssize(rows) + 2) + 2 > kernel.target.vectorRegisters)
    again = llvm::map_to_vector(columns, [&](const Buffer &column) { return emit.unrelated(column); });
  return sumInBlocks(emit, 0, steps, bound, kLongestSum, sums, [&](Dim first, Dim end, ValueRange start) {
    Dim trips = floorDiv(end - first, unroll), mostTrips = floorDiv(bound, unroll);
    auto addTrip = [&](Dim trip, Values values) {
      for (int64_t copy = 0; copy < unroll; ++copy)
        values = addStep(kernel, first + trip * unroll + copy, again, values);
      return values;
    };
    Values totals = dot->addTrips ? dot->addTrips(kernel, *this, first, trips, mostTrips, start)
                                  : emit.loop(0, trips, mostTrips, start, addTrip);
    auto single = [&](Dim step, ValueRange values) { return addStep(kernel, step, again, values); };
    return emit.loop(first + trips * unroll, end, bound, totals, single, /*mostTrips=*/unroll);
  });
}

void forRowCount(Emitter &emit, Dim count, Dim allRows, int64_t tileRows, llvm::function_ref<void(int64_t)> body) {
  SmallVector<int64_t> counts;
  std::optional<int64_t> leftover = mod(allRows, tileRows).constant();
  for (int64_t rows = tileRows; rows > 0; --rows)
    if (!provablyLessEqual(allRows, rows - 1) && (rows == tileRows || leftover.value_or(rows) == rows))
      counts.push_back(rows);
  chooseCount(emit, counts, count, body);
}

int64_t rowsFor(int64_t vectors, const Target &target) {
  // The sums, a vector of each panel, and one broadcast element.
  return std::min((target.vectorRegisters - 1 - vectors) / vectors, kMostRows);
}

TileShape chooseTile(Dim columns, int64_t width, const Target &target) {
  // Where the columns are unknown, a multiple of every tile stands in.
  int64_t allVectors = std::max<int64_t>(ceilDiv(columns, width).constant().value_or(60), 1);
  // Half-cycles for one step of one row: two multiply-adds or two loads start in a cycle, and a multiply-add takes
  // four. Loads do not quite keep that pace.
  auto cost = [&](int64_t vectors) {
    int64_t rows = rowsFor(vectors, target), perTile = std::max<int64_t>({rows * vectors, rows + vectors + 1, 8}) + 1;
    return static_cast<double>(llvm::divideCeilSigned(allVectors, vectors) * perTile) / static_cast<double>(rows);
  };
  // Whole panels, unless one alone has more vectors than a tile may, or a tile can take all the columns.
  constexpr int64_t kMostVectors = 4;
  int64_t best = 1, step = std::min(kPanel / width, kMostVectors);
  for (int64_t vectors = 1; vectors <= kMostVectors; ++vectors)
    if ((vectors % step == 0 || vectors == allVectors) && cost(vectors) <= cost(best))
      best = vectors;
  return {rowsFor(best, target), best};
}

} // namespace pliant::cpu
