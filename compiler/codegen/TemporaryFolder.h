#pragma once

#include "runtime/format/Leftover.h"

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace pliant {

/// For the files that a linker or a C compiler needs. Failures throw a std::system_error.
class TemporaryFolder {
public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;
  ~TemporaryFolder();

  std::string pathOf(const std::string &name) const { return folder / name; }
  /// Returns the file's path.
  std::string write(const std::string &name, std::string_view bytes) const;
  std::string read(const std::string &name) const;

  /// Runs a program, which keeps its own temporary files here, and does not outlast this process. If it fails, returns
  /// what it printed, or else the cause.
  std::optional<std::string> run(std::vector<std::string> words) const;

private:
  const std::filesystem::path folder;
  const format::Leftover leftover;
};

} // namespace pliant
