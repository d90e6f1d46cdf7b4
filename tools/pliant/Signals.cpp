#include "tools/pliant/Signals.h"

#include "runtime/format/AtomicFile.h"

#include <array>
#include <csignal>
#include <cstring>
#include <execinfo.h>
#include <string_view>
#include <tuple>
#include <unistd.h>

namespace pliant::tool {
namespace {

void say(std::string_view text) { std::ignore = write(STDERR_FILENO, text.data(), text.size()); }

void onCrash(int signal) {
  format::AtomicFile::removeUnfinished();
  say("error: Pliant crashed with SIG");
  say(sigabbrev_np(signal));
  say(", which is a bug in Pliant\n");
  // Taking a backtrace allocates. If the crash has wedged the allocator, the alarm still ends the process.
  std::signal(SIGALRM, [](int) { _exit(kInternalErrorStatus); });
  alarm(2);
  std::array<void *, 32> frames = {};
  backtrace_symbols_fd(frames.data(), backtrace(frames.data(), frames.size()), STDERR_FILENO);
  _exit(kInternalErrorStatus);
}

void onInterrupt(int signal) {
  format::AtomicFile::removeUnfinished();
  std::raise(signal);
}

/// The handler runs once. A signal that the parent chose to ignore, as nohup does, stays ignored.
void handle(int signal, void (*handler)(int)) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  if (action.sa_handler == SIG_IGN)
    return;
  action.sa_handler = handler;
  action.sa_flags = SA_ONSTACK | SA_RESETHAND;
  sigaction(signal, &action, nullptr);
}

} // namespace

void installSignalHandlers() {
  // A handler needs a stack of its own to report that the main one overflowed.
  static std::array<char, 128 << 10> memory;
  const stack_t stack{.ss_sp = memory.data(), .ss_size = memory.size()};
  sigaltstack(&stack, nullptr);

  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP})
    handle(signal, onCrash);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP})
    handle(signal, onInterrupt);
  std::signal(SIGXFSZ, SIG_IGN); // So that passing the limit on file size is an ordinary failure to write.
}

const std::atomic<bool> &deferInterrupt() {
  static std::atomic<bool> interrupted;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP})
    handle(signal, [](int) { interrupted = true; });
  return interrupted;
}

} // namespace pliant::tool
