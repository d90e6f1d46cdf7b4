#include "runtime/engines/EngineCache.h"

#include "runtime/format/AtomicFile.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <fstream>
#include <sstream>

namespace pliant::engines {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDigestLength = 32;

std::string digestOf(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  std::ostringstream text;
  text << std::hex << std::setfill('0') << std::setw(16) << hash.high64 << std::setw(16) << hash.low64;
  return text.str();
}

fs::path cacheFolder() {
  const auto variable = [](const char *name) { return fs::path(std::getenv(name) ? std::getenv(name) : ""); };
  if (const fs::path named = variable("PLIANT_ENGINE_CACHE"); !named.empty())
    return named == "off" ? fs::path() : named;
  const fs::path root =
      variable("XDG_CACHE_HOME").is_absolute() ? variable("XDG_CACHE_HOME") : variable("HOME") / ".cache";
  return root.is_absolute() ? root / "pliant" / "engines" : fs::path();
}

} // namespace

EngineCache::EngineCache(const pliant_engine_cluster &cluster, const std::string &version) {
  std::ostringstream key;
  key << version << '\n'
      << cluster.device << '\n'
      << digestOf({static_cast<const char *>(cluster.onnx), cluster.onnx_bytes});
  for (const char *const *setting = cluster.settings; *setting; ++setting)
    key << '\n' << *setting;
  for (const pliant_engine_port *port : std::span(cluster.inputs, cluster.input_count)) {
    key << '\n' << port->host_tensor;
    for (const pliant_engine_bounds &bounds : std::span(port->bounds, port->bound_count))
      key << ' ' << bounds.least << ':' << bounds.typical << ':' << bounds.most;
  }
  if (const fs::path place = cacheFolder(); !place.empty())
    path = folder.emplace(place, kDigestLength, ".engine").entry(digestOf(key.str()));
}

/// A file is the digest of the engine, and then the engine.
std::string EngineCache::load() const {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  std::string bytes = std::move(contents).str();
  if (bytes.size() < kDigestLength || !bytes.starts_with(digestOf(std::string_view(bytes).substr(kDigestLength))))
    return "";
  format::CacheFolder::markUsed(path);
  bytes.erase(0, kDigestLength);
  return bytes;
}

void EngineCache::store(std::string_view engine) const try {
  if (!folder)
    return;
  if (folder->hasRoomFor(kDigestLength + engine.size())) {
    folder->create();
    format::AtomicFile file(path);
    file.write(digestOf(engine));
    file.write(engine);
    file.commit();
    format::CacheFolder::markUsed(path); // The file system's own clock is coarser.
  }
  folder->trim();
} catch (const std::system_error &) {
  return;
}

} // namespace pliant::engines
