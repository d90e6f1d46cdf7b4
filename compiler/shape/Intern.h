// Shared by the sources of the shape algebra.
#pragma once

#include "compiler/shape/Dim.h"

namespace pliant::detail {

/// The atom `kind(a, b)`, as it is. Callers simplify first.
Dim makeOperator(Atom::Kind kind, Dim a, Dim b);

Range rangeOfSum(std::span<const Term> terms);
Range rangeOfOperator(Atom::Kind kind, Range a, Range b);

/// `coefficient*atom + rest`, where neither has the atom as a factor.
struct Linear {
  Dim coefficient, rest;
};
std::optional<Linear> isolate(Dim dim, const Atom *atom);

int64_t floorDivide(int64_t a, int64_t b);

} // namespace pliant::detail
