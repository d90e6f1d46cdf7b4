#pragma once

#include "compiler/host/Interface.h"

namespace pliant {

/// The `executor` host target: translates the host program into the artifact's instructions. Library N must be that of
/// the module's target N, with the entries in the order of `entriesFor`.
format::ProgramT translateToExecutor(const HostInterface &interface);

/// Where that program has what a launch may use, whichever variant runs.
struct LaunchOperands {
  mlir::func::FuncOp function;
  std::vector<uint32_t> buffers; ///< UINT32_MAX for a weight that no variant reads.
  std::vector<uint32_t> symbols; ///< Registers.
};

/// In the order of the launches' numbers, for the last target.
std::vector<LaunchOperands> operandsOfLaunches(const HostInterface &interface);

} // namespace pliant
