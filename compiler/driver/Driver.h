#pragma once

#include "compiler/config/Options.h"

#include <filesystem>

namespace pliant {

/// Compiles an ONNX model, or IR in a file that ends in ".mlir", into an artifact; with `stopAfter`, into IR. The
/// output appears whole or not at all. Throws CompileError, std::system_error for a file that cannot be written, or
/// InternalError.
void compileFile(const std::filesystem::path &source, const std::filesystem::path &output,
                 const CompileOptions &options);

} // namespace pliant
