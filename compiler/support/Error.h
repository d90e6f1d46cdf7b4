// The two ways in which a compile fails. Neither may unwind through MLIR, which is built without exceptions: passes
// catch them at their boundary, and callbacks given to MLIR must not throw.
#pragma once

#include <stdexcept>

namespace pliant {

/// A fault in the user's model or options. The message names the cause and has no "error: " prefix.
struct CompileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A bug in Pliant.
struct InternalError : std::logic_error {
  using std::logic_error::logic_error;
};

} // namespace pliant
