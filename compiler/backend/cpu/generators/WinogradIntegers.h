// Winograd's F(side, 3) for a byte product, with exactly the sums of the plain formula.
//
// The transformed input and filter fit in i16, and their products are added up in i32, which may wrap. The filter's
// transform is scaled to whole numbers, so the sums come out 4 times too large for F(2, 3), and 900 times for F(4, 3).
// The odd part of that has an inverse modulo 2^32. The factor of 4 costs two bits, which `suitsWinograd` allows for.
//
// F(4, 3) interpolates at 0, 1, -1, -2, 1/2 and infinity. The textbook's points would cost six bits, and with 2 in
// place of -2 the input would overflow.
#pragma once

#include "compiler/backend/cpu/generators/WinogradTransforms.h"

namespace pliant::cpu::whole {

/// As those for floats. The input has lanes of i16, and the products of i32.
SmallVector<std::array<double, 3>> filterTransform(int64_t side);
SmallVector<formula::Lanes> transformInput(ArrayRef<formula::Lanes> inputs);
SmallVector<formula::Lanes> transformOutput(ArrayRef<formula::Lanes> products);

/// The sums, from products that have been transformed along both axes.
formula::Lanes unscale(formula::Lanes pixel, int64_t side);

} // namespace pliant::cpu::whole
