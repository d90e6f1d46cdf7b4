#pragma once

#include "runtime/format/AtomicFile.h"

#include <map>
#include <memory>
#include <optional>

namespace pliant {

/// Writes an export's files into a folder that may hold others. It replaces or removes only files that an earlier
/// export left and nobody has changed, which it knows from a list of their hashes. Nothing appears before `commit`.
class ExportFolder {
public:
  explicit ExportFolder(const std::filesystem::path &path);
  ExportFolder(const ExportFolder &) = delete;
  ExportFolder &operator=(const ExportFolder &) = delete;
  ~ExportFolder();

  /// Adds to the end of a file, which the first call for its name begins.
  void append(const std::string &name, std::string_view bytes);
  /// Throws a CompileError if someone's work is in the way.
  void commit();

private:
  struct File;

  std::filesystem::path path;
  std::optional<format::Leftover> newFolder;
  std::map<std::string, std::unique_ptr<File>> files;
};

} // namespace pliant
