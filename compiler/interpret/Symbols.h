// The values of the symbols in one call of a function.
#pragma once

#include "compiler/interpret/Storage.h"

#include <unordered_map>

namespace pliant::interpreter {

class Symbols {
public:
  /// Throws a CompileError if `value` is outside its range.
  void define(Dim symbol, int64_t value);

  /// As the host program would. Throws a CompileError on overflow.
  int64_t evaluate(Dim dim) const;
  Sizes evaluate(ArrayRef<Dim> dims) const;

private:
  int64_t evaluate(const Atom &atom) const;

  std::unordered_map<const Atom *, int64_t> values;
};

} // namespace pliant::interpreter
