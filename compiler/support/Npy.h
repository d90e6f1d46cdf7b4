// NumPy's .npy files.
#pragma once

#include "runtime/format/ElementTypes.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace pliant {

struct NpyArray {
  format::ElementType type = format::ElementType::Undefined;
  std::vector<int64_t> shape;
  std::vector<std::byte> data; ///< In C order and this machine's byte order.
};

/// Reads any version of the format, in either order of axes and of bytes. Throws a CompileError that names the file and
/// the cause.
NpyArray readNpy(const std::filesystem::path &path);

/// What comes before the data in the file of a C-ordered, native-endian array.
std::string npyHeader(format::ElementType type, std::span<const int64_t> shape);

/// Writes atomically. Throws a std::system_error that names the file.
void writeNpy(const std::filesystem::path &path, const NpyArray &array);

} // namespace pliant
