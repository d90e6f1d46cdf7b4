#pragma once

#include "compiler/config/Target.h"

namespace llvm {
class Module;
}

namespace pliant {

/// Runs `passes`, spelled as for LLVM's `opt`, then those of InnerLoops.h, and gives the bytes of a
/// position-independent ELF object. Several threads may call this at once.
std::string compileObject(llvm::Module &module, const Target &target, std::string_view passes);

} // namespace pliant
