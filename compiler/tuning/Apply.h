#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <filesystem>

namespace pliant {

/// Gives each configured function its signature, and puts the variants that the file has for it before its own. An
/// empty path is no file. It leaves kTuningNotesAttr on the module. Throws a CompileError that names a faulty entry.
void applyTuning(mlir::ModuleOp module, const std::filesystem::path &path);

} // namespace pliant
