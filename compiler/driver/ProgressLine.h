#pragma once

#include <thread>

namespace pliant {

/// From two seconds after this call until the result is destroyed, keeps a line on the terminal with the time so far
/// and the `Progress`, and then erases it. The terminal is standard error, or the file descriptor in
/// PLIANT_PROGRESS_FD, for a parent that collects the messages. If that is no terminal, nothing is written.
[[nodiscard]] std::jthread showProgress();

} // namespace pliant
