#pragma once

#include "runtime/format/ArtifactWriter.h"

#include "mlir/IR/BuiltinOps.h"

#include <span>
#include <string>

namespace pliant {

/// The `executor` host target: translates the host program into the artifact's instructions, and evaluates and writes
/// its constants one at a time. `entries` are the names of the library's kernels. The caller adds the library itself
/// and the description.
format::ModelT translateToExecutor(mlir::ModuleOp module, std::span<const std::string> entries,
                                   format::ArtifactWriter &writer);

} // namespace pliant
