#pragma once

#include "pliant/engine.h"

#include <filesystem>
#include <string>

namespace pliant::engines {

/// Where one built engine is kept between processes. It is only ever a cache: what is missing or damaged is built
/// again, and a folder that cannot be written is passed over.
class EngineCache {
public:
  /// The key covers all of the cluster, its device, and the `version` of what builds it. The folder is
  /// PLIANT_ENGINE_CACHE, which may be "off", or else pliant/engines in the user's cache.
  EngineCache(const pliant_engine_cluster &cluster, const std::string &version);

  /// Empty if there is none.
  std::string load() const;
  void store(std::string_view engine) const;

private:
  std::filesystem::path path; ///< Empty if the cache is off.
};

} // namespace pliant::engines
