// What libm would do, for f32 and f64, as inline code. Infinities, NaNs, signed zeros and subnormals are treated as in
// C.
//
// The largest errors, in units in the last place, which tests/e2e/test_math.py holds them to:
//
//        exp  log  tanh  erf  sin, cos  pow  fmod
//   f32  2.1  1    2.6   2    0.6       0.6  0
//   f64  1    1    3     2.5  2.5       1.5  0
#pragma once

#include "compiler/backend/cpu/emit/Formula.h"

namespace pliant::cpu::formula {

Lanes exp(Lanes x);
/// For f32 weights of a softmax: quicker, right to 4e-7, and 0 where exp is subnormal.
Lanes expOfNonPositive(Lanes x);
Lanes log(Lanes x);
Lanes tanh(Lanes x);
Lanes erf(Lanes x);

/// Beyond a magnitude of 1e14 they loop, as fmod does.
Lanes sin(Lanes x);
Lanes cos(Lanes x);

Lanes pow(Lanes x, Lanes y);

/// It loops once for each mantissa's worth of bits in the quotient.
Lanes fmod(Lanes x, Lanes y);

} // namespace pliant::cpu::formula
