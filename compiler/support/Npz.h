// Reading NumPy's .npz files.
#pragma once

#include "compiler/support/Npy.h"

#include <map>

namespace pliant {

/// Every array in the archive, by name, as `readNpy` would give it. Throws a CompileError that names the file and the
/// cause.
std::map<std::string, NpyArray> readNpz(const std::filesystem::path &path,
                                        const std::map<std::string, format::ElementType> &expected = {});

} // namespace pliant
