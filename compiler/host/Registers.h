#pragma once

#include "compiler/ir/Graph.h"
#include "runtime/format/artifact_generated.h"

#include <unordered_map>

namespace pliant {

/// Compiles Dims into the executor's register arithmetic, computing each only once.
class Registers {
public:
  /// The register that holds `dim` once the pending operations have run.
  uint32_t of(Dim dim);
  std::vector<uint32_t> of(ArrayRef<Dim> dims);
  /// A register that something else will set to the value of `symbol`.
  uint32_t define(Dim symbol);
  void assign(uint32_t target, Dim value);
  /// Sets each symbol to a value that is computed from those that they all had.
  void assignTogether(ArrayRef<Dim> symbols, ArrayRef<Dim> next);

  std::vector<format::Operation> takePending() { return std::exchange(pending, {}); }
  const std::vector<int64_t> &initialValues() const { return values; }

  /// Runs `body`, and then forgets what it computed, as after a branch that may not have been taken.
  void scoped(llvm::function_ref<void()> body);

private:
  uint32_t fresh(int64_t value = 0);
  uint32_t emit(format::Operator op, uint32_t a, uint32_t b);

  std::vector<int64_t> values;
  std::unordered_map<Dim, uint32_t> known;
  std::vector<format::Operation> pending;
};

} // namespace pliant
