#include "compiler/driver/Cache.h"

#include "compiler/config/Providers.h"
#include "compiler/support/Error.h"
#include "runtime/format/AtomicFile.h"
#include "runtime/format/CacheFolder.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SHA256.h"
#include "llvm/Support/xxhash.h"

#include <fstream>

namespace pliant {
namespace {

namespace fs = std::filesystem;

/// Of a SHA-256 in hexadecimal.
constexpr size_t kKeyLength = 64;

class Key {
public:
  void add(llvm::StringRef text) { hash.update((llvm::Twine(text.size()) + ":" + text).str()); }

  /// Read and not mapped, as the file may be cut short meanwhile.
  void addFile(const fs::path &path) {
    std::ifstream file(fs::is_regular_file(path) ? path : "", std::ios::binary);
    for (std::vector<char> piece(size_t{256} << 10); file;) {
      size_t got = file.read(piece.data(), std::ssize(piece)).gcount();
      llvm::XXH128_hash_t digest = llvm::xxh3_128bits(llvm::arrayRefFromStringRef({piece.data(), got}));
      add(llvm::formatv("{0} {1} {2}", got, digest.low64, digest.high64).str());
    }
    if (!file.eof())
      throw CompileError("cannot read " + path.string());
  }

  void addFileOrFolder(const fs::path &path) {
    if (!fs::is_directory(path))
      return addFile(path);
    // Samples lie no deeper than in a folder of folders.
    Paths files;
    for (fs::recursive_directory_iterator entry(path, fs::directory_options::follow_directory_symlink), end;
         entry != end; ++entry)
      if (entry->is_regular_file())
        files.push_back(entry->path());
      else if (entry.depth() > 0)
        entry.disable_recursion_pending();
    std::ranges::sort(files);
    for (const fs::path &file : files) {
      add(file.lexically_relative(path).string());
      addFile(file);
    }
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
        key.addFileOrFolder(file);
  key.addFile(job.source);
  for (const fs::path &file : job.task.sideFiles ? job.task.sideFiles(job.source) : Paths())
    key.addFile(file);
  return key.str();
} catch (const std::runtime_error &) {
  return "";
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
  const format::CacheFolder cache(folder, kKeyLength, ".pliant");
  const std::string key = keyOf(job);
  if (key.empty())
    return false;
  const fs::path entry = cache.entry(key);
  std::error_code ignored;
  try {
    use(entry);
    format::CacheFolder::markUsed(entry);
    return true;
  } catch (const std::runtime_error &) { // NOLINT(bugprone-empty-catch): it is missing or damaged, and is made anew.
  }

  const fs::path fresh = folder / format::AtomicFile::temporaryName();
  const format::Leftover leftover(format::Leftover::Kind::Path, fresh);
  const llvm::scope_exit cleanUp([&] { fs::remove(fresh, ignored); });
  try {
    cache.create();
    compile(fresh);
  } catch (const std::system_error &error) {
    llvm::errs() << "note: the compile cache in " << folder.string() << " is not used: " << error.code().message()
                 << "\n";
    return false;
  }
  use(fresh);
  // A file that changed during the compile would leave the artifact under the wrong key.
  if (cache.hasRoomFor(fs::file_size(fresh, ignored)) && keyOf(job) == key)
    fs::rename(fresh, entry, ignored);
  cache.trim();
  return true;
}

} // namespace pliant
