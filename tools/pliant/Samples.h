// The tool's side of --calibrate.
#pragma once

#include "compiler/quantize/Probe.h"

#include "llvm/Support/JSON.h"

namespace pliant::tool {

/// Lets the compiler run models on samples.
quantize::SampleRunner makeSampleRunner();

/// Prints the layers that the quantiser made, the costliest first, from that part of an artifact's description.
void printLayers(const llvm::json::Value &quantization);

} // namespace pliant::tool
