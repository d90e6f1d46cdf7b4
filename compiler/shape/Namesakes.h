// Exporters give one name to axes whose sizes differ, so such axes may each have a symbol of their own. These symbols
// are *namesakes*. They are distinct to the algebra and in the IR, but `Dim::str` shows the name that they share.
#pragma once

#include "compiler/shape/Dim.h"

namespace pliant {

/// Number 0 is `symbol` itself. Namesakes have its range, and `compare` orders them by number.
Dim namesakeOf(Dim symbol, size_t number);

/// What `dim` would be if all the axes of one name were equal.
Dim asDeclared(Dim dim);

} // namespace pliant
