// Inline assembly, for instructions that LLVM would reorder or does not track.
#pragma once

#include "compiler/backend/cpu/emit/Emitter.h"

namespace pliant::cpu {

/// One statement, in AT&T's syntax. Each operand is declared by a call that returns its name in the text. Outputs and
/// temporaries must be declared before any input. Statements stay in their order, and loads from scratch stay between
/// them, which keeps LLVM from spilling a full tile to start those loads early.
class Assembly {
public:
  explicit Assembly(mlir::ImplicitLocOpBuilder &b) : b(b) {}

  /// A vector register that starts with `value`, and is written.
  std::string updated(Value value);
  /// A vector register that is written.
  std::string fresh(Type type);
  /// A register for a vector, a pointer or an integer.
  std::string input(Value value);
  /// The memory of one value of this type, which is read.
  std::string memory(const Buffer &place, Type type);
  void add(StringRef instruction, ArrayRef<std::string> operands = {});

  /// Returns the outputs, in the order of their declaration. A statement without any may read and write all memory.
  Values finish();

private:
  std::string declare(const std::string &constraint);

  mlir::ImplicitLocOpBuilder &b;
  SmallVector<std::string> constraints, lines;
  SmallVector<Type> outputs;
  Values inputs;
  SmallVector<mlir::Attribute> attributes; ///< One for each input.
  SmallVector<std::pair<size_t, Value>> starts;
};

} // namespace pliant::cpu
