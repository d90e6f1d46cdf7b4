#include "compiler/backend/cpu/generators/WinogradIntegers.h"

namespace pliant::cpu::whole {

using formula::Lanes;

/// Over both axes a weight grows at most 225 times, to 28,800.
SmallVector<std::array<double, 3>> filterTransform(int64_t side) {
  if (side == 2)
    return {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
  return {{15, 0, 0}, {5, 5, 5}, {-5, 5, -5}, {1, -2, 4}, {-4, -2, -1}, {0, 0, 15}};
}

/// Over both axes, the factors of one sign add up to at most 98, so an unsigned byte grows to 24,990.
SmallVector<Lanes> transformInput(ArrayRef<Lanes> inputs) {
  ArrayRef<Lanes> d = inputs;
  if (d.size() == 4)
    return cpu::transformInput(d);
  Lanes odd = d[3] - d[1], even = d[4] - d[2];
  // 2a + 3c
  auto mix = [](Lanes a, Lanes c) { return ((a + c) << 1) + c; };
  return {mix(d[0] - d[2] + even, odd),
          mix(even + odd, d[3] + d[2]),
          mix(even - odd, d[3] - d[2]),
          (even << 1) - odd,
          (odd << 1) + even,
          mix(d[5] - d[3] - odd, even)};
}

SmallVector<Lanes> transformOutput(ArrayRef<Lanes> products) {
  ArrayRef<Lanes> m = products;
  if (m.size() == 4)
    return cpu::transformOutput(m);
  Lanes sum = m[1] + m[2], difference = m[1] - m[2];
  return {m[0] + sum + m[3] + (m[4] << 3), difference - (m[3] << 1) + (m[4] << 2), sum + (m[3] << 2) + (m[4] << 1),
          difference - (m[3] << 3) + m[4] + m[5]};
}

Lanes unscale(Lanes pixel, int64_t side) {
  if (side == 4)
    pixel = pixel * pixel.constant(llvm::APInt(32, 225).multiplicativeInverse());
  return pixel.apply<mlir::arith::ShRSIOp>(pixel.constant(2));
}

} // namespace pliant::cpu::whole
