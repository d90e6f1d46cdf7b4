// The `emitc` host target.
#pragma once

#include "compiler/host/Native.h"

namespace pliant {

/// One target's host program, in the EmitC dialect.
LoweredHost lowerToEmitC(const HostInterface &interface, const NativeNames &names);

/// That module as C11. It includes the header below.
std::string translateToC(mlir::ModuleOp lowered);

inline constexpr const char *kHostHeaderName = "pliant_host.h";
StringRef hostHeader();

} // namespace pliant
