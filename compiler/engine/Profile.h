// The least, typical and most sizes that an engine is built for.
#pragma once

#include "compiler/engine/Typical.h"

namespace pliant {

/// Knows what has been promised of one function's symbols.
class Profile {
public:
  explicit Profile(mlir::func::FuncOp function);

  /// Whether it has bounds, or could be given some by an option.
  bool canBound(Dim symbol) const;
  /// Throws a CompileError that names a symbol without bounds, and the option that gives it some.
  void requireBounds(ArrayRef<Dim> dims) const;
  /// The value of a bounds attribute. Null if a symbol has none.
  mlir::Attribute boundsOf(ArrayRef<Dim> dims, const TypicalSizes &typical) const;

private:
  mlir::MLIRContext *context;
  std::unordered_map<Dim, std::string> flags; ///< How to bound each symbol that comes from an argument.
};

/// Gives the symbols of textual IR the ranges that --dim and --value-bounds promise. Throws a CompileError for a name
/// that the main function lacks.
void applyPromises(mlir::ModuleOp module, const ShapeOptions &options);

} // namespace pliant
