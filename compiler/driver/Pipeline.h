#pragma once

#include "compiler/task/Registry.h"

namespace pliant {

/// The one of this process. It starts with Pliant's own tasks.
Registry &registry();

void registerDialects(mlir::DialectRegistry &dialects);
/// With every dialect loaded.
std::unique_ptr<mlir::MLIRContext> makeContext();

} // namespace pliant
