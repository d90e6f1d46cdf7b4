#pragma once

#include "compiler/config/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// Compiles the functions that were generated for `target` into the bytes of ELF objects. `symbolOf` turns a
/// function's name into its symbol.
std::vector<std::string> compileKernels(mlir::ModuleOp module, const Target &target,
                                        llvm::function_ref<std::string(llvm::StringRef)> symbolOf);

} // namespace pliant
