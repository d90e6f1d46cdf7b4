#pragma once

#include <atomic>

namespace pliant::tool {

/// The exit status for a bug in Pliant.
inline constexpr int kInternalErrorStatus = 70;

/// From now on a crash is reported as a bug in Pliant, and neither it nor an interrupt leaves a half-written file.
void installSignalHandlers();

/// From now on, the first interrupt only sets the flag that is returned.
const std::atomic<bool> &deferInterrupt();

} // namespace pliant::tool
