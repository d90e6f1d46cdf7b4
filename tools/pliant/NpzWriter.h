#pragma once

#include "compiler/support/Npy.h"
#include "runtime/format/AtomicFile.h"

namespace pliant::tool {

/// Writes NumPy's .npz: an uncompressed ZIP64 archive of .npy files. Nothing appears at the path before `finish`.
class NpzWriter {
public:
  explicit NpzWriter(const std::filesystem::path &path) : file(path) {}

  void add(const std::string &name, format::ElementType type, std::span<const int64_t> shape,
           std::span<const std::byte> data);
  void finish();

private:
  format::AtomicFile file;
  std::string directory;
  uint64_t entries = 0;
};

} // namespace pliant::tool
