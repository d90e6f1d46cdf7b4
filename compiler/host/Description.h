#pragma once

#include "compiler/config/Providers.h"

#include "mlir/IR/BuiltinOps.h"

namespace pliant {

/// The JSON that `pliant inspect` prints, for a module that holds a host program.
std::string describeModel(mlir::ModuleOp module, std::span<const Provider> providers, const CompileOptions &options);

} // namespace pliant
