#pragma once

#include "compiler/config/Providers.h"
#include "compiler/quantize/Calibration.h"

namespace pliant {

/// Throws a CompileError if the options of calibration do not go with the others.
void checkQuantizerOptions(const CompileOptions &options);

/// Under an integer precision, makes integers of the weights that the CPU multiplies by or gathers from, and describes
/// the layers in the module's `pliant.quantization`.
void quantizeLayers(mlir::ModuleOp module, const CompileOptions &options, const quantize::LoadProbe &load);

} // namespace pliant
