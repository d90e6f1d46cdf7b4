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
/// the cause. NumPy saves the types of ml_dtypes as raw bytes, which are taken to be of the `expected` one.
NpyArray readNpy(const std::filesystem::path &path, format::ElementType expected = {});
/// The same for the contents of a file that messages call `name`.
NpyArray parseNpy(std::string contents, const std::string &name, format::ElementType expected = {});

/// What comes before the data in the file of a C-ordered, native-endian array.
std::string npyHeader(format::ElementType type, std::span<const int64_t> shape);

/// Writes atomically. Throws a std::system_error that names the file.
void writeNpy(const std::filesystem::path &path, const NpyArray &array);

} // namespace pliant
