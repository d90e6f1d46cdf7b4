#pragma once

#include <atomic>

namespace pliant::tool {

/// The exit status for a bug in Pliant.
inline constexpr int kInternalErrorStatus = 70;

/// From now on a crash is reported as a bug in Pliant, and both it and an interrupt wait for the janitor.
void installSignalHandlers();

/// If PLIANT_PARENT is set, this process is killed when the thread that started it ends. Python sets that to its own
/// process number, and its thread waits for the command. A command from a shell outlives it, as `nohup` needs.
void dieWithParent();

/// From now on, the first interrupt only sets `wasInterrupted`.
void deferInterrupt();
const std::atomic<bool> &wasInterrupted();

} // namespace pliant::tool
