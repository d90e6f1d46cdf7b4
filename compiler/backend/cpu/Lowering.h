#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

namespace pliant::cpu {

/// A module of LLVM IR that holds just this generated function. Several threads may call this at once.
std::unique_ptr<llvm::Module> lowerToLlvm(mlir::func::FuncOp entry, llvm::LLVMContext &context);

} // namespace pliant::cpu
