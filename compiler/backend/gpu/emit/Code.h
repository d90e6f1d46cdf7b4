// The text of one kernel's body as it grows, and the arithmetic on its indices.
#pragma once

#include "compiler/analysis/Indexing.h"

#include <unordered_map>

namespace pliant::gpu {

/// An expression in the common ground of OpenCL C and CUDA. As an operand it needs no parentheses.
using Text = std::string;

class Code {
public:
  void line(const Text &text);
  /// A constant with a fresh name, which it returns.
  Text let(StringRef type, const Text &value);
  Text variable(StringRef type, const Text &initial = "");
  void assign(const Text &place, const Text &value) { line(place + " = " + value + ";"); }
  Text freshName(StringRef stem) { return stem.str() + std::to_string(nameCount++); }

  using Body = llvm::function_ref<void()>;
  void block(const Text &head, Body body);
  /// An empty condition always holds.
  void when(const Text &condition, Body then, Body otherwise = nullptr);
  /// From `start` up to `extent`.
  void loop(Dim extent, llvm::function_ref<void(Dim)> body, Dim start = 0, int64_t step = 1);
  void unrolled(int64_t extent, llvm::function_ref<void(Dim)> body);
  void loopNest(ArrayRef<Dim> extents, llvm::function_ref<void(const Index &)> body, Index outer = {});

  /// Its value as an `idx`. Whatever depends on no index is left to the host, and becomes one of `sizes`.
  Text index(Dim dim);
  /// An index that is `value`, which must lie in [0, extent).
  Dim name(const Text &value, Dim extent);
  /// Gives a bare index its value.
  void define(Dim leaf, const Text &value);
  /// The inverse of offsetOf, for an offset that lies inside.
  Index split(Dim offset, ArrayRef<Dim> shape);
  /// Runs `body` on the same index, under names that show it to be inside `shape`, if it is.
  void whenInside(ArrayRef<Dim> index, ArrayRef<Dim> shape, llvm::function_ref<void(const Index &)> body,
                  Body otherwise = nullptr);
  /// A variable with what `read` gives there, or else 0.
  Text readOrZero(StringRef type, ArrayRef<Dim> index, ArrayRef<Dim> shape,
                  llvm::function_ref<Text(const Index &)> read);

  /// A parameter, as an i64, with all its bits.
  Text size(Dim uniform);
  ArrayRef<Dim> sizes() const { return parameters; }

  /// What the enclosing blocks have computed already. Empty if they have not.
  Text recall(const Element &element) const;
  void remember(const Element &element, const Text &value);

  const std::string &text() const { return written; }

private:
  struct Scope {
    std::unordered_map<Dim, Text> indices;
    llvm::DenseMap<Value, SmallVector<std::pair<Index, Text>, 1>> elements;
  };

  Text compute(const Atom &atom);
  Text sum(Dim dim);

  std::string written;
  std::vector<Scope> scopes{1};
  Shape parameters;
  int64_t nameCount = 0;
};

} // namespace pliant::gpu
