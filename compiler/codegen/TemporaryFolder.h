#pragma once

#include <filesystem>
#include <string>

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

private:
  std::filesystem::path folder;
};

} // namespace pliant
