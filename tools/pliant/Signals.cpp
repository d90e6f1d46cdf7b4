#include "tools/pliant/Signals.h"

#include "tools/pliant/Janitor.h"

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <execinfo.h>
#include <string>
#include <sys/prctl.h>
#include <tuple>
#include <unistd.h>

namespace pliant::tool {
namespace {

std::atomic<bool> interrupted;

void say(std::string_view text) { std::ignore = write(STDERR_FILENO, text.data(), text.size()); }

void onCrash(int signal, siginfo_t *details, void *) {
  dismissJanitor();
  if (signal == SIGBUS && details->si_code == BUS_ADRERR) {
    say("error: a file was cut short while it was being read\n");
    _exit(EXIT_FAILURE);
  }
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

void onInterrupt(int signal, siginfo_t *, void *) {
  dismissJanitor();
  std::raise(signal);
}

/// The handler runs once. A signal that the parent chose to ignore, as nohup does, stays ignored.
void handle(int signal, void (*handler)(int, siginfo_t *, void *)) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  if (action.sa_handler == SIG_IGN)
    return;
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND;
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

void dieWithParent() {
  const char *given = std::getenv("PLIANT_PARENT");
  if (!given)
    return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (std::to_string(getppid()) != given) // It has died already.
    std::raise(SIGKILL);
  unsetenv("PLIANT_PARENT");
}

void deferInterrupt() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP})
    handle(signal, [](int, siginfo_t *, void *) { interrupted = true; });
}

const std::atomic<bool> &wasInterrupted() { return interrupted; }

} // namespace pliant::tool
