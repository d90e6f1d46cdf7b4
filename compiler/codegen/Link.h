#pragma once

#include "compiler/config/Target.h"

namespace pliant {

enum class Linked : uint8_t {
  Library,         ///< A shared object with no dependencies.
  LibraryOverLibc, ///< One that may call what a C compiler takes for granted, such as memcpy.
  Object,          ///< One relocatable object.
};

/// Links ELF objects, of which there may be none, in this process.
std::string link(std::span<const std::string> objects, const Target &target, Linked kind);

} // namespace pliant
