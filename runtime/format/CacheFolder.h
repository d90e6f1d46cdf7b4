// What the compile cache and the engine cache have in common: a folder of entries, each named by a hash in hexadecimal
// and an extension. An entry appears by a rename and is never changed, so any number of processes may share the folder.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace pliant::format {

class CacheFolder {
public:
  /// Its greatest size is PLIANT_CACHE_BYTES. Throws a std::system_error if that is not a number.
  CacheFolder(std::filesystem::path folder, size_t hashLength, std::string extension);

  std::filesystem::path entry(const std::string &hash) const { return folder / (hash + extension); }
  /// Throws a std::system_error unless the folder can then be written.
  void create() const;
  bool hasRoomFor(uintmax_t bytes) const { return bytes <= mostBytes; }
  static void markUsed(const std::filesystem::path &entry);
  /// Removes what killed writers left, and then the entries that were used longest ago. Other files stay.
  void trim() const;

private:
  bool isEntry(const std::filesystem::path &file) const;

  std::filesystem::path folder;
  size_t hashLength;
  std::string extension;
  uintmax_t mostBytes = uintmax_t{4} << 30;
};

} // namespace pliant::format
