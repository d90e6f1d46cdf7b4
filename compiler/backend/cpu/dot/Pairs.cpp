// x86 without VNNI. Its `vpmaddubsw` multiplies bytes, and adds each pair of products in 16 bits. That saturates unless
// one operand is small. Where it is smaller still, several steps can be added in 16 bits before they are widened.
#include "compiler/backend/cpu/dot/Assembly.h"
#include "compiler/backend/cpu/dot/Tile.h"

namespace pliant::cpu {
namespace {

using formula::Lanes;

/// Adds some steps of one row to the sums of one or two vectors. `weights` are in the order of their steps, and each is
/// a vector or else a pointer to one.
void addToRow(Emitter &emit, ArrayRef<Buffer> words, ArrayRef<Value> weights, llvm::MutableArrayRef<Value> sums) {
  Type vector = sums[0].getType();
  Assembly code(emit.b);
  auto totals = llvm::map_to_vector(sums, [&](Value sum) { return code.updated(sum); });
  std::string word = code.fresh(vector), product = code.fresh(vector);
  SmallVector<std::string> shorts(sums.size(), product);
  if (words.size() > 1)
    for (std::string &each : shorts)
      each = code.fresh(vector);
  std::string ones = code.input(shortsOf({&emit.b, sums[0]}).constant(1).value);
  const Value *next = weights.begin();
  for (auto [step, place] : llvm::enumerate(words)) {
    code.add("vpbroadcastd", {code.memory(place, place.element), word});
    for (auto [own, total] : llvm::zip(shorts, totals)) {
      Value weight = *next++;
      code.add("vpmaddubsw", {isVector(weight) ? code.input(weight) : code.memory({weight}, vector), word,
                              step == 0 ? own : product});
      if (step > 0)
        code.add("vpaddw", {product, own, own});
      if (step + 1 == words.size()) {
        code.add("vpmaddwd", {ones, own, own});
        code.add("vpaddd", {own, total, total});
      }
    }
  }
  llvm::copy(ArrayRef<Value>(code.finish()).take_front(sums.size()), sums.begin());
}

Values addShortSums(Kernel &kernel, const Tile &tile, Dim first, Dim trips, Dim mostTrips, ValueRange start) {
  Emitter &emit = kernel.emit;
  int64_t steps = tile.dot->shortSteps;
  size_t vectors = tile.columns.size();
  return emit.loop(0, trips, mostTrips, start, [&](Dim trip, Values sums) {
    // The registers that are left hold weights. The multiplications load the others themselves, once for each row.
    int64_t spare = tile.rows.size() == 1 ? 0 : kernel.target.vectorRegisters - std::ssize(sums) - (steps == 1 ? 3 : 5);
    SmallVector<Values> weights((vectors + 1) / 2);
    for (int64_t step = 0; step < steps; ++step) {
      Dim position = first + trip * steps + step;
      tile.fetch(kernel, position);
      for (auto [j, column] : llvm::enumerate(tile.columns))
        weights[j / 2].push_back(spare-- > 0 ? emit.loadVector(column, position * tile.pitch)
                                             : emit.at(column, position * tile.pitch).pointer);
    }
    for (auto [number, row] : llvm::enumerate(tile.rows)) {
      auto words = llvm::map_to_vector(llvm::seq(steps),
                                       [&](int64_t step) { return emit.at(row.start, first + trip * steps + step); });
      for (size_t j = 0; j < vectors; j += 2)
        addToRow(emit, words, weights[j / 2],
                 llvm::MutableArrayRef(sums).slice(number * vectors + j, std::min<size_t>(vectors - j, 2)));
    }
    return sums;
  });
}

constexpr Dot bounded(StringRef name, Availability availability, int64_t steps, int64_t spareRegisters) {
  return {.name = name,
          .availability = availability,
          .left = Format::U8,
          .right = Format::I8,
          .add = addSmallBytes,
          .time = steps == 1 ? 4 : 3,
          .spareRegisters = spareRegisters,
          .unroll = steps,
          .addTrips = addShortSums,
          .shortSteps = steps};
}

constexpr Availability kAvx512{"avx512bw", {16, 16}}, kAvx2{"avx2", {8, 8}};

} // namespace

extern const std::array<Dot, 3> kAvx512Bounded{bounded("avx512_bounded_4", kAvx512, 4, 11),
                                               bounded("avx512_bounded_2", kAvx512, 2, 7),
                                               bounded("avx512_bounded", kAvx512, 1, 2)};
extern const std::array<Dot, 3> kAvx2Bounded{bounded("avx2_bounded_4", kAvx2, 4, 5),
                                             bounded("avx2_bounded_2", kAvx2, 2, 3),
                                             bounded("avx2_bounded", kAvx2, 1, 1)};

Lanes addPairs(Lanes u, Lanes s, std::optional<Lanes> shorts) {
  Type type = shortsOf(u).value.getType();
  if (!shorts)
    return callIntrinsic(bitsOf(u) == 512 ? "x86.avx512.pmaddubs.w.512" : "x86.avx2.pmadd.ub.sw", type,
                         {bytesOf(u), bytesOf(s)});
  Assembly code(*u.builder);
  std::string sums = code.updated(shorts->value), product = code.fresh(type);
  code.add("vpmaddubsw", {code.input(s.value), code.input(u.value), product});
  code.add("vpaddw", {product, sums, sums});
  return {u.builder, code.finish()[0]};
}

Lanes multiplyShorts(Lanes a, Lanes c) {
  return callIntrinsic(bitsOf(a) == 512 ? "x86.avx512.pmaddw.d.512" : "x86.avx2.pmadd.wd",
                       mlir::VectorType::get(bitsOf(a) / 32, a.builder->getI32Type()), {a, c});
}

Lanes addSmallBytes(Lanes u, Lanes s, Lanes sums) { return sums + widenPairs(addPairs(u, s)); }

} // namespace pliant::cpu
