// A model as a folder that builds with only a C compiler. files/ holds what every export gets.
#pragma once

#include "compiler/config/Target.h"
#include "compiler/export/Folder.h"
#include "runtime/format/artifact_generated.h"

namespace pliant {

class Export {
public:
  /// `name` is an identifier, with which the model's files and symbols start.
  Export(const std::filesystem::path &path, std::string name) : folder(path), name(std::move(name)) {}

  /// Adds a source, an object or a header.
  void addFile(const std::string &file, std::string_view bytes);
  /// `program` is the symbol of the target's pliant_host_program. The best target comes first.
  void addLevel(const Target &target, std::string program) { levels.emplace_back(target, std::move(program)); }
  /// In the order in which the host program numbers them.
  void addWeight(std::span<const std::byte> bytes);
  /// Only the symbols, inputs and outputs of `ports` are read.
  void finish(const format::ModelT &ports, size_t arenas);

private:
  std::string tables(const format::ModelT &ports, size_t arenas) const;
  std::string weightsFile() const { return name + ".weights"; }

  ExportFolder folder;
  std::string name;
  std::vector<std::string> sources;
  std::vector<std::pair<Target, std::string>> levels;
  std::vector<uint64_t> weightOffsets;
  uint64_t weightsSize = 0, weightsChecksum = 0;
};

} // namespace pliant
