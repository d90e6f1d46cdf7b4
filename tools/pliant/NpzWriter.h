#pragma once

#include "compiler/support/Npy.h"

namespace pliant::tool {

struct NamedArray {
  std::string name;
  format::ElementType type;
  std::span<const int64_t> shape;
  std::span<const std::byte> data;
};

/// Writes NumPy's .npz, an uncompressed ZIP archive of .npy files, atomically. Throws a std::system_error.
void writeNpz(const std::filesystem::path &path, std::span<const NamedArray> arrays);

} // namespace pliant::tool
