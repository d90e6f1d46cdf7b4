#pragma once

#include "compiler/support/Npy.h"

namespace pliant {

/// Reads a file that holds one ONNX TensorProto, and gives its name too. Throws a CompileError.
std::pair<std::string, NpyArray> readTensorProto(const std::filesystem::path &path);

} // namespace pliant
