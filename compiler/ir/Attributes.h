// Every attribute that the dialects put on modules, functions, ports and the ops of other dialects. The verifier
// refuses any other name with a dialect's prefix, and any of these in the wrong place or of the wrong kind.
#pragma once

#include "llvm/ADT/StringRef.h"

namespace pliant {

/// It is used as the attribute's name.
struct KnownAttribute : llvm::StringLiteral {
  enum Place : uint8_t { Module = 1, Function = 2, Argument = 4, Result = 8, Op = 16, Port = Argument | Result };
  /// `Devices` and `Spaces` are one, or an array with one for each result of a branch or a loop.
  enum Kind : uint8_t {
    Unit,
    Integer,
    String,
    Strings,
    Array,
    Dictionary,
    Dims,
    OneDim,
    Device,
    Devices,
    Spaces,
    State
  };

  int places;
  Kind kind;
};

#define PLIANT_ATTRIBUTE(constant, name, places, kind)                                                                 \
  inline constexpr KnownAttribute constant = [] {                                                                      \
    using enum KnownAttribute::Place;                                                                                  \
    return KnownAttribute{name, places, KnownAttribute::kind};                                                         \
  }();
#include "compiler/ir/Attributes.def"

} // namespace pliant
