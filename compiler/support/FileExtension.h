#pragma once

#include "llvm/ADT/StringRef.h"

#include <filesystem>

namespace pliant {

/// With its dot, and in lower case.
inline std::string extensionOf(const std::filesystem::path &path) {
  return llvm::StringRef(path.extension().native()).lower();
}

} // namespace pliant
