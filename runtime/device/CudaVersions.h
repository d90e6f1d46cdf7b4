// CUDA numbers its versions 1000 * major + 10 * minor. A driver runs what was built with its own major version, of any
// minor one, or with an earlier one.
#pragma once

#include "runtime/core/Error.h"

#include <string>

namespace pliant::runtime {

inline constexpr int kOldestCuda = 12000;

inline int majorOf(int version) { return version / 1000; }
inline std::string versionText(int version) {
  return std::to_string(majorOf(version)) + "." + std::to_string(version % 1000 / 10);
}

/// Throws an artifact error unless the driver can run `what`. `otherwise` says how to get an older one of that.
inline void requireDriver(int driver, int needed, const std::string &what, const std::string &otherwise = "") {
  const int major = majorOf(needed);
  if (majorOf(driver) >= major)
    return;
  const std::string release = major == 12 ? " (525 or later)" : major == 13 ? " (580 or later)" : "";
  throw Error(PLIANT_ERROR_ARTIFACT,
              "NVIDIA's driver is for CUDA " + versionText(driver) + ", which is too old for " + what +
                  ": install one for CUDA " + std::to_string(major) + release +
                  (otherwise.empty() ? "" : ", or " + otherwise + " of CUDA " + std::to_string(majorOf(driver))));
}

} // namespace pliant::runtime
