#include "compiler/driver/Cache.h"

#include "compiler/config/Providers.h"
#include "compiler/config/Target.h"
#include "compiler/support/Error.h"
#include "runtime/format/AtomicFile.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SHA256.h"
#include "llvm/Support/xxhash.h"

#include <unistd.h>

namespace pliant {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kDefaultBytes = int64_t{4} << 30;
/// A file that is still being written has been changed more recently than this.
constexpr std::chrono::minutes kAbandonedAfter(10);

int64_t mostBytes() {
  int64_t bytes = kDefaultBytes;
  const char *given = std::getenv("PLIANT_CACHE_BYTES");
  if (given && *given && (llvm::StringRef(given).getAsInteger(10, bytes) || bytes < 0))
    throw CompileError("PLIANT_CACHE_BYTES is '" + std::string(given) + "', which is not a number of bytes");
  return bytes;
}

class Key {
public:
  void add(llvm::StringRef text) { hash.update((llvm::Twine(text.size()) + ":" + text).str()); }

  void addFile(const fs::path &path) {
    auto file = fs::is_regular_file(path) ? llvm::MemoryBuffer::getFile(path.string(), false, false) : nullptr;
    if (!file || !*file)
      throw CompileError("cannot read " + path.string());
    llvm::XXH128_hash_t contents = llvm::xxh3_128bits(llvm::arrayRefFromStringRef((*file)->getBuffer()));
    add(llvm::formatv("{0} {1}", contents.low64, contents.high64).str());
  }

  std::string str() { return llvm::toHex(hash.final(), /*LowerCase=*/true); }

private:
  llvm::SHA256 hash;
};

/// Empty if something cannot be read. The compile then says why, and more exactly.
std::string keyOf(const CompileJob &job) try {
  Key key;
  // Two builds of one version may generate different code.
  key.add(PLIANT_VERSION);
  key.addFile("/proc/self/exe");
  for (const fs::path &plugin : job.options.get<DriverOptions>().plugins)
    key.addFile(plugin);
  key.add(job.task.name);
  for (const Target &target : findTargets(job.options.get<DeviceOptions>().targets, {.bytes = true, .halves = true}))
    key.add(
        llvm::formatv("{0} {1} {2} {3}", target.name, llvm::join(target.features, ","), target.l1Bytes, target.l2Bytes)
            .str());
  for (const auto &[flag, text] : recordedOptions(job.task.providers, job.options))
    key.add(flag + "=" + text);
  for (const Option &option : optionsOf(job.task.providers))
    if (option.recorded != Recorded::Never)
      for (const fs::path &file : option.files(job.options))
        key.addFile(file);
  key.addFile(job.source);
  for (const fs::path &file : job.task.sideFiles ? job.task.sideFiles(job.source) : Paths())
    key.addFile(file);
  return key.str();
} catch (const std::runtime_error &) {
  return "";
}

/// Removes what killed writers left, and then the entries that were used longest ago. Other files are not ours.
/// Anything may vanish meanwhile, so errors are passed over.
void trim(const fs::path &folder, int64_t room) {
  const llvm::Regex entryName("^[0-9a-f]{64}\\.pliant$"), temporaryName("^\\.pliant-[0-9]+\\.tmp$");
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  std::error_code error, ignored;
  for (fs::directory_iterator file(folder, error); !error && file != fs::end(file); file.increment(error)) {
    std::string name = file->path().filename();
    fs::file_time_type changed = file->last_write_time(ignored);
    uintmax_t bytes = file->file_size(ignored);
    if (ignored)
      continue;
    if (entryName.match(name))
      entries.emplace_back(changed, bytes, file->path());
    else if (temporaryName.match(name) && changed < fs::file_time_type::clock::now() - kAbandonedAfter)
      fs::remove(file->path(), ignored);
  }
  std::ranges::sort(entries, std::greater());
  for (const auto &[changed, bytes, path] : entries)
    if (room -= static_cast<int64_t>(bytes); room < 0)
      fs::remove(path, ignored);
}

bool hasOnlyAnArtifact(const CompileJob &job) {
  const auto &debug = job.options.get<DebugOptions>();
  const auto &host = job.options.get<HostOptions>();
  return job.task.writesArtifact && debug.stopAfter.empty() && debug.dumpDir.empty() && host.exportDir.empty() &&
         host.exportName.empty();
}

} // namespace

fs::path defaultCacheFolder() {
  if (const char *given = std::getenv("PLIANT_CACHE_DIR"))
    return given;
  llvm::SmallString<128> base;
  return llvm::sys::path::cache_directory(base) && llvm::sys::path::is_absolute(base)
             ? fs::path(std::string(base)) / "pliant"
             : fs::path();
}

bool useCache(const fs::path &folder, const CompileJob &job, llvm::function_ref<void(const fs::path &)> compile,
              llvm::function_ref<void(const fs::path &)> use) {
  if (folder.empty() || folder == "off" || !hasOnlyAnArtifact(job))
    return false;
  const int64_t room = mostBytes();
  const std::string key = keyOf(job);
  if (key.empty())
    return false;
  const fs::path entry = folder / (key + ".pliant");
  std::error_code ignored;
  try {
    use(entry);
    fs::last_write_time(entry, fs::file_time_type::clock::now(), ignored);
    return true;
  } catch (const std::runtime_error &) { // NOLINT(bugprone-empty-catch): it is missing or damaged, and is made anew.
  }

  const fs::path fresh = folder / format::AtomicFile::temporaryName();
  const llvm::scope_exit cleanUp([&] { fs::remove(fresh, ignored); });
  try {
    // Entries are code, so nobody else may write them.
    if (fs::create_directories(folder))
      fs::permissions(folder, fs::perms::owner_all);
    if (access(folder.c_str(), W_OK | X_OK) != 0)
      throw std::system_error(errno, std::generic_category());
    compile(fresh);
  } catch (const std::system_error &error) {
    llvm::errs() << "note: the compile cache in " << folder.string() << " is not used: " << error.code().message()
                 << "\n";
    return false;
  }
  use(fresh);
  // A file that changed during the compile would leave the artifact under the wrong key.
  if (std::cmp_less_equal(fs::file_size(fresh, ignored), room) && keyOf(job) == key)
    fs::rename(fresh, entry, ignored);
  trim(folder, room);
  return true;
}

} // namespace pliant
