// Kernels that differ only in the names of their symbols need their code once. Such are those of a decoder's layers,
// where each cache has a length of its own.
#pragma once

#include "compiler/ir/Kernels.h"

#include "llvm/ADT/StringMap.h"

namespace pliant::kernel {

class SharedCode {
public:
  /// The first function with the same code that this was given, which may be `function`. Its variants are configured.
  mlir::func::FuncOp findOriginal(mlir::func::FuncOp function);

private:
  llvm::StringMap<mlir::func::FuncOp> byText;
};

/// Gives `function` what the kernel stage has left on `original`, in its own symbols.
void borrowCode(mlir::func::FuncOp function, mlir::func::FuncOp original);

} // namespace pliant::kernel
