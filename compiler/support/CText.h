// Text from a model, made harmless for C.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace pliant {

/// A string literal of printable ASCII, on one line. It has no trigraph and cannot open or close a comment, so it may
/// also stand in one.
std::string cString(llvm::StringRef bytes);

/// The text with '_' for every byte that an identifier cannot have.
std::string cWord(llvm::StringRef bytes);

} // namespace pliant
