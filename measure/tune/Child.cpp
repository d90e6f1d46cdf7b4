#include "measure/tune/Child.h"

#include "llvm/Support/FormatVariadic.h"

#include <array>
#include <csignal>
#include <cstring>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace pliant::tune {
namespace {

/// If the other end is gone, the next read says so.
void writeLine(int socket, const json::Value &message) {
  const std::string text = llvm::formatv("{0}\n", message);
  for (size_t done = 0; done < text.size();) {
    const ssize_t sent = ::send(socket, text.data() + done, text.size() - done, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR)
      return;
    done += std::max<ssize_t>(sent, 0);
  }
}

/// Nothing if the other end is gone. The two take turns, so a line is all that there is to read.
std::optional<json::Value> readLine(int socket) {
  std::string text;
  std::array<char, 1 << 16> piece;
  while (!text.ends_with('\n')) {
    const ssize_t got = read(socket, piece.data(), piece.size());
    if (got == 0 || (got < 0 && errno != EINTR))
      return std::nullopt;
    text.append(piece.data(), std::max<ssize_t>(got, 0));
  }
  return llvm::expectedToOptional(json::parse(text));
}

[[noreturn]] void keepServing(int socket, pid_t parent, const std::function<json::Value(const json::Value &)> &serve) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit noCore{};
  setrlimit(RLIMIT_CORE, &noCore);
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP})
    std::signal(signal, SIG_DFL);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP})
    std::signal(signal, SIG_IGN);
  while (const std::optional<json::Value> request = getppid() == parent ? readLine(socket) : std::nullopt) {
    try {
      writeLine(socket, json::Object{{"value", serve(*request)}});
    } catch (const std::exception &error) {
      writeLine(socket, json::Object{{"failure", json::fixUTF8(error.what())},
                                     {"isFault", !dynamic_cast<const std::logic_error *>(&error)}});
    }
  }
  _exit(0);
}

} // namespace

Child::Child(const std::function<json::Value(const json::Value &)> &serve) {
  std::array<int, 2> ends{};
  const pid_t parent = getpid();
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0)
    process = fork();
  else
    process = -1;
  if (process < 0)
    throw std::system_error(errno, std::generic_category(), "cannot start a process for the tuner");
  close(ends[process == 0 ? 0 : 1]);
  if (process == 0)
    keepServing(ends[1], parent, serve);
  socket = ends[0];
}

Child::~Child() {
  close(socket);
  if (process != 0 && kill(process, SIGKILL) == 0)
    waitpid(process, nullptr, 0);
}

void Child::send(const json::Value &request) const { writeLine(socket, request); }

std::optional<Child::Reply> Child::receive(int milliseconds) {
  if (pollfd readable{socket, POLLIN}; poll(&readable, 1, milliseconds) <= 0)
    return std::nullopt;
  if (std::optional<json::Value> message = readLine(socket)) {
    json::Object &fields = *message->getAsObject();
    return Reply{std::move(fields["value"]), fields.getString("failure").value_or("").str(),
                 fields.getBoolean("isFault").value_or(false)};
  }
  int status = 0;
  waitpid(std::exchange(process, 0), &status, 0);
  return Reply{.failure = WIFSIGNALED(status) ? "it crashed with SIG" + std::string(sigabbrev_np(WTERMSIG(status)))
                                              : "it ended its process"};
}

} // namespace pliant::tune
