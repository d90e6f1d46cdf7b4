#pragma once

#include "compiler/host/Interface.h"

namespace pliant {

/// Compiles the kernels and the host program for each target, and evaluates and writes the weights one at a time. The
/// artifact records the options of `providers`.
void writeArtifact(const HostInterface &interface, const std::filesystem::path &path,
                   std::span<const Provider> providers, const CompileOptions &options);

/// One with the module's kernels for its best target, and no program: for a loaded model to take them from.
void writeKernelsAlone(mlir::ModuleOp module, const std::filesystem::path &path, const std::string &description);

} // namespace pliant
