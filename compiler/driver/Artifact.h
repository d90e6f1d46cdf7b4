#pragma once

#include "compiler/config/Options.h"
#include "compiler/host/Interface.h"

namespace pliant {

/// Compiles the kernels and the host program for each target, and evaluates and writes the weights one at a time. The
/// artifact records the options of `providers`.
void writeArtifact(const HostInterface &interface, const std::filesystem::path &path,
                   std::span<const Provider> providers, const CompileOptions &options);

} // namespace pliant
