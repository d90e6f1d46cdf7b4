#pragma once

#include "llvm/ADT/StringMap.h"

namespace pliant {

/// Takes `wanted`, or else the first of `wanted_2`, `wanted_3` and so on that is free. `taken` starts empty.
inline std::string uniqueName(llvm::StringMap<int> &taken, const std::string &wanted) {
  std::string name = wanted;
  while (!taken.try_emplace(name, 1).second)
    name = wanted + "_" + std::to_string(++taken[wanted]);
  return name;
}

} // namespace pliant
