#pragma once

#include "compiler/host/Interface.h"

namespace pliant {

/// The `executor` host target: translates the host program into the artifact's instructions. Library N must be that of
/// the module's target N, with the entries in the order of `entriesFor`.
format::ProgramT translateToExecutor(const HostInterface &interface);

} // namespace pliant
