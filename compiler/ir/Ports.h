// What the ports of the main function say for the sake of callers in Python. No stage reads these attributes.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace pliant {

/// On a result that stands for text: an array of strings, in which its elements are positions.
inline constexpr llvm::StringLiteral kPortLabelsAttr = "pliant.labels";
/// On a result whose rows stand for dictionaries: an array of strings or of integers, with the key of each column.
inline constexpr llvm::StringLiteral kPortKeysAttr = "pliant.keys";
/// On an argument: for each axis, what the source has in place of a name, such as "?", or else an empty string.
inline constexpr llvm::StringLiteral kPortPlaceholdersAttr = "pliant.placeholders";

} // namespace pliant
