#pragma once

#include "llvm/Support/JSON.h"

namespace pliant {

/// Names in a model are bytes, and need not be the valid UTF-8 that JSON asks for.
inline std::string jsonText(llvm::StringRef bytes) {
  return llvm::json::isUTF8(bytes) ? bytes.str() : llvm::json::fixUTF8(bytes);
}

} // namespace pliant
