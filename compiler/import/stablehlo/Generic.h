#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <filesystem>

namespace pliant::importer::hlo {

/// Reads StableHLO as unregistered operations. A file in its own syntax, in bytecode or with CHLO operations that have
/// no rule is first rewritten in MLIR's generic form by jaxlib, in a Python of its own. Throws a CompileError.
mlir::OwningOpRef<mlir::ModuleOp> readGeneric(mlir::MLIRContext &context, const std::filesystem::path &path,
                                              llvm::StringRef bytes);

} // namespace pliant::importer::hlo
