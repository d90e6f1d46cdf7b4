// The `llvm` host target.
#pragma once

#include "compiler/host/Native.h"

namespace pliant {

/// One target's host program, in the LLVM dialect.
LoweredHost lowerToLlvm(const HostInterface &interface, const NativeNames &names);

/// That module as the bytes of an ELF object, which refers to nothing but its kernels.
std::string compileHostObject(mlir::ModuleOp lowered, const Target &target);

} // namespace pliant
