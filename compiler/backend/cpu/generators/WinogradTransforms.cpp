#include "compiler/backend/cpu/generators/WinogradTransforms.h"

namespace pliant::cpu {

using formula::Lanes;

constexpr double kA = 0.625, kB = 1.5, kAA = kA * kA, kBB = kB * kB;

SmallVector<std::array<double, 3>> filterTransform(int64_t side) {
  if (side == 2)
    return {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
  constexpr std::array kPoints{0.0, kA, -kA, kB, -kB};
  SmallVector<std::array<double, 3>> rows;
  for (double point : kPoints) {
    double scale = 1;
    for (double other : kPoints)
      scale *= other == point ? 1 : point - other;
    rows.push_back({1 / scale, point / scale, point * point / scale});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

SmallVector<Lanes> recoverTaps(int64_t side, llvm::function_ref<Lanes(int64_t)> weight) {
  auto rows = filterTransform(side);
  Lanes atZero = weight(0), positive = weight(1), negative = weight(2);
  return {atZero * (1 / rows[0][0]), (positive - negative) * (0.5 / rows[1][1]), weight(side + 1)};
}

SmallVector<Lanes> transformInput(ArrayRef<Lanes> inputs) {
  ArrayRef<Lanes> d = inputs;
  if (d.size() == 4)
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]};
  auto end = [&](size_t from) { return fma(d[from], kAA * kBB, fma(d[from + 2], -(kAA + kBB), d[from + 4])); };
  Lanes evenA = fma(d[2], -kBB, d[4]), oddA = fma(d[1], -kBB, d[3]);
  Lanes evenB = fma(d[2], -kAA, d[4]), oddB = fma(d[1], -kAA, d[3]);
  return {end(0), fma(oddA, kA, evenA), fma(oddA, -kA, evenA), fma(oddB, kB, evenB), fma(oddB, -kB, evenB), end(1)};
}

SmallVector<Lanes> transformOutput(ArrayRef<Lanes> products) {
  ArrayRef<Lanes> m = products;
  Lanes sumA = m[1] + m[2], differenceA = m[1] - m[2];
  if (m.size() == 4)
    return {m[0] + sumA, differenceA + m[3]};
  Lanes sumB = m[3] + m[4], differenceB = m[3] - m[4];
  return {m[0] + sumA + sumB, fma(differenceA, kA, differenceB * kB), fma(sumA, kAA, sumB * kBB),
          fma(differenceA, kAA * kA, fma(differenceB, kBB * kB, m[5]))};
}

} // namespace pliant::cpu
