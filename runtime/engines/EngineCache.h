#pragma once

#include "pliant/engine.h"
#include "runtime/format/CacheFolder.h"

#include <optional>
#include <string>

namespace pliant::engines {

/// Where one built engine is kept between processes. It is only ever a cache: what is missing or damaged is built
/// again, the entries that were used longest ago make room for new ones, and a folder that cannot be written is passed
/// over.
class EngineCache {
public:
  /// The key covers all of the cluster, its device, and the `version` of what builds it. The folder is
  /// PLIANT_ENGINE_CACHE, which may be "off", or else pliant/engines in the user's cache.
  EngineCache(const pliant_engine_cluster &cluster, const std::string &version);

  /// Empty if there is none.
  std::string load() const;
  void store(std::string_view engine) const;

private:
  std::optional<format::CacheFolder> folder; ///< Nothing if the cache is off.
  std::filesystem::path path;
};

} // namespace pliant::engines
