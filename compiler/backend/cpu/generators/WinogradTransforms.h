// The one-dimensional transforms of Winograd's F(side, 3), which makes `side` outputs from `side + 2` products.
//
// F(2, 3) interpolates at 0, +-1 and infinity. F(4, 3) does at 0, +-5/8, +-3/2 and infinity, which loses much less to
// rounding than the textbook's +-1 and +-2. Products come in that order.
#pragma once

#include "compiler/backend/cpu/emit/Formula.h"

#include <array>

namespace pliant::cpu {

/// For each product, the weights of the three taps.
SmallVector<std::array<double, 3>> filterTransform(int64_t side);

/// Each takes `side + 2` values.
SmallVector<formula::Lanes> transformInput(ArrayRef<formula::Lanes> inputs);
SmallVector<formula::Lanes> transformOutput(ArrayRef<formula::Lanes> products);
/// Undoes `filterTransform`, but for rounding, given a way to read each product's weight.
SmallVector<formula::Lanes> recoverTaps(int64_t side, llvm::function_ref<formula::Lanes(int64_t)> weight);

} // namespace pliant::cpu
