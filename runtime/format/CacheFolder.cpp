#include "runtime/format/CacheFolder.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <tuple>
#include <unistd.h>
#include <vector>

namespace pliant::format {
namespace {

namespace fs = std::filesystem;

/// A file that is still being written has been changed more recently than this.
constexpr std::chrono::minutes kAbandonedAfter(10);

/// As AtomicFile::temporaryName makes them.
bool isTemporary(const fs::path &file) {
  constexpr std::string_view kPrefix = ".pliant-";
  const std::string stem = file.stem();
  return file.extension() == ".tmp" && stem.starts_with(kPrefix) &&
         stem.find_first_not_of("0123456789", kPrefix.size()) == std::string::npos;
}

} // namespace

CacheFolder::CacheFolder(fs::path folder, size_t hashLength, std::string extension)
    : folder(std::move(folder)), hashLength(hashLength), extension(std::move(extension)) {
  const char *given = std::getenv("PLIANT_CACHE_BYTES");
  if (!given || !*given)
    return;
  if (const auto [end, error] = std::from_chars(given, given + std::strlen(given), mostBytes);
      error != std::errc() || *end != '\0')
    throw std::system_error(EINVAL, std::generic_category(),
                            "PLIANT_CACHE_BYTES is '" + std::string(given) + "', which is not a number of bytes");
}

void CacheFolder::create() const {
  // Entries are code, so nobody else may write them.
  if (fs::create_directories(folder))
    fs::permissions(folder, fs::perms::owner_all);
  if (access(folder.c_str(), W_OK | X_OK) != 0)
    throw std::system_error(errno, std::generic_category());
}

void CacheFolder::markUsed(const fs::path &entry) {
  std::error_code ignored;
  fs::last_write_time(entry, fs::file_time_type::clock::now(), ignored);
}

bool CacheFolder::isEntry(const fs::path &file) const {
  const std::string stem = file.stem();
  return file.extension() == extension && stem.size() == hashLength &&
         stem.find_first_not_of("0123456789abcdef") == std::string::npos;
}

/// Anything may vanish meanwhile, so errors are passed over.
void CacheFolder::trim() const {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  std::error_code error, ignored;
  for (fs::directory_iterator file(folder, error); !error && file != fs::end(file); file.increment(error)) {
    const fs::file_time_type changed = file->last_write_time(ignored);
    const uintmax_t bytes = file->file_size(ignored);
    if (ignored)
      continue;
    if (isEntry(*file))
      entries.emplace_back(changed, bytes, file->path());
    else if (isTemporary(*file) && changed < fs::file_time_type::clock::now() - kAbandonedAfter)
      fs::remove(file->path(), ignored);
  }
  std::ranges::sort(entries, std::greater());
  for (uintmax_t total = 0; const auto &[changed, bytes, path] : entries)
    if (total += bytes; !hasRoomFor(total))
      fs::remove(path, ignored);
}

} // namespace pliant::format
