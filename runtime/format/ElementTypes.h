// What both sides need to know about each ElementType.
#pragma once

#include "runtime/format/artifact_generated.h"

#include <algorithm>
#include <array>
#include <cstddef>

namespace pliant::format {

struct ElementTypeInfo {
  ElementType type;
  const char *name; ///< As NumPy spells it.
  char kind;        ///< NumPy's letter: 'f', 'i', 'u' or 'b'.
  size_t size;      ///< In bytes.
};

inline constexpr auto kElementTypes = std::to_array<ElementTypeInfo>({
    {ElementType::Float32, "float32", 'f', 4},
    {ElementType::Int64, "int64", 'i', 8},
    {ElementType::Int32, "int32", 'i', 4},
    {ElementType::Bool, "bool", 'b', 1},
    {ElementType::Float16, "float16", 'f', 2},
    {ElementType::Float64, "float64", 'f', 8},
    {ElementType::Int8, "int8", 'i', 1},
    {ElementType::Int16, "int16", 'i', 2},
    {ElementType::UInt8, "uint8", 'u', 1},
    {ElementType::UInt16, "uint16", 'u', 2},
    {ElementType::UInt32, "uint32", 'u', 4},
    {ElementType::UInt64, "uint64", 'u', 8},
});

/// Null for Undefined and for a number that names no type.
constexpr const ElementTypeInfo *findElementType(ElementType type) {
  const auto *found = std::ranges::find(kElementTypes, type, &ElementTypeInfo::type);
  return found == kElementTypes.end() ? nullptr : found;
}

/// Null if Pliant has no such type.
constexpr const ElementTypeInfo *findElementType(char kind, size_t size) {
  const auto *found =
      std::ranges::find_if(kElementTypes, [=](const auto &info) { return info.kind == kind && info.size == size; });
  return found == kElementTypes.end() ? nullptr : found;
}

} // namespace pliant::format
