// Kernels that differ only in the names of their symbols need their code once. Such are those of a decoder's layers,
// where each cache has a length of its own.
#pragma once

#include "compiler/ir/Variants.h"

#include "llvm/ADT/StringMap.h"

namespace pliant {

class SharedCode {
public:
  /// Whether no function that this was given before has the same code. Its variants must be configured.
  bool isNew(mlir::func::FuncOp function);
  /// Once the new ones have their code, has each of the others launch that with its own symbols.
  void lend() const;

private:
  llvm::StringMap<mlir::func::FuncOp> byText;
  SmallVector<std::pair<mlir::func::FuncOp, mlir::func::FuncOp>> loans; ///< To the first, from the second.
};

} // namespace pliant
