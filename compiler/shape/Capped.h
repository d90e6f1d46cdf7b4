#pragma once

#include "compiler/shape/Dim.h"

namespace pliant {

/// Whether `from` is `to` cut off at a length above 1, as the rows taken from a table of positions are. It can then be
/// 1 only if `to` is, so it broadcasts only by being equal.
inline bool isCapped(Dim from, Dim to) {
  const Atom *atom = from.atom();
  return atom && atom->kind == Atom::Kind::Min &&
         ((atom->a == to && atom->b.range().least > 1) || (atom->b == to && atom->a.range().least > 1));
}

} // namespace pliant
