// What both sides need to know about each ElementType.
#pragma once

#include "runtime/format/artifact_generated.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

namespace pliant::format {

struct ElementTypeInfo {
  ElementType type;
  const char *name; ///< As NumPy or ml_dtypes spells it.
  char kind;        ///< NumPy's letter: 'f', 'i', 'u' or 'b'; 'V' for a type that only ml_dtypes has.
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
    {ElementType::BFloat16, "bfloat16", 'V', 2},
    {ElementType::Float8E4M3FN, "float8_e4m3fn", 'V', 1},
    {ElementType::Float8E4M3FNUZ, "float8_e4m3fnuz", 'V', 1},
    {ElementType::Float8E5M2, "float8_e5m2", 'V', 1},
    {ElementType::Float8E5M2FNUZ, "float8_e5m2fnuz", 'V', 1},
    {ElementType::Float8E8M0, "float8_e8m0fnu", 'V', 1},
    {ElementType::Float6E2M3, "float6_e2m3fn", 'V', 1},
    {ElementType::Float6E3M2, "float6_e3m2fn", 'V', 1},
    {ElementType::Float4E2M1, "float4_e2m1fn", 'V', 1},
    {ElementType::Int4, "int4", 'V', 1},
    {ElementType::UInt4, "uint4", 'V', 1},
    {ElementType::Int2, "int2", 'V', 1},
    {ElementType::UInt2, "uint2", 'V', 1},
});

/// Null for Undefined and for a number that names no type.
constexpr const ElementTypeInfo *findElementType(ElementType type) {
  const auto *found = std::ranges::find(kElementTypes, type, &ElementTypeInfo::type);
  return found == kElementTypes.end() ? nullptr : found;
}

constexpr const ElementTypeInfo *findElementType(std::string_view name) {
  const auto *found = std::ranges::find(kElementTypes, name, &ElementTypeInfo::name);
  return found == kElementTypes.end() ? nullptr : found;
}

/// Null if Pliant has no such type among NumPy's own.
constexpr const ElementTypeInfo *findElementType(char kind, size_t size) {
  const auto *found = std::ranges::find_if(
      kElementTypes, [=](const auto &info) { return kind != 'V' && info.kind == kind && info.size == size; });
  return found == kElementTypes.end() ? nullptr : found;
}

} // namespace pliant::format
