#include "tools/pliant/Janitor.h"

#include "runtime/format/Leftover.h"

#include <array>
#include <climits>
#include <csignal>
#include <fcntl.h>
#include <filesystem>
#include <ranges>
#include <sys/socket.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

namespace pliant::tool {
namespace {

using format::Leftover;

pid_t janitor = -1;
int channel = -1;

/// Each is a kind and a name, oldest first. Returns once the other end is closed, by this process and all its forks.
std::vector<std::string> awaitLeftovers(int socket) {
  std::vector<std::string> leftovers;
  std::array<char, 2 + PATH_MAX> message;
  for (ssize_t size = 0; (size = recv(socket, message.data(), message.size(), MSG_TRUNC)) > 0;) {
    if (size > std::ssize(message)) // Nothing has so long a name, and its start may be another's.
      continue;
    const std::string_view leftover(message.data() + 1, size - 1);
    if (message[0] == Leftover::kBegins)
      leftovers.emplace_back(leftover);
    else
      std::erase(leftovers, leftover);
  }
  return leftovers;
}

/// A process that is still dying may add a file, or on NFS keep one by having it open.
void removeTree(const std::string &path) {
  constexpr int kAttempts = 100;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    std::error_code error;
    if (std::filesystem::remove_all(path, error); !error)
      return;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

[[noreturn]] void serve(int socket) {
  // What is meant for the command, or for its whole process group, must not stop this.
  setsid();
  for (const int signal : {SIGINT, SIGTERM, SIGHUP})
    std::signal(signal, SIG_IGN);
  const std::vector<std::string> leftovers = awaitLeftovers(socket);
  for (const std::string &leftover : std::views::reverse(leftovers))
    switch (const std::string name = leftover.substr(1); static_cast<Leftover::Kind>(leftover[0])) {
    case Leftover::Kind::Path:
      removeTree(name);
      break;
    case Leftover::Kind::EmptyFolder:
      rmdir(name.c_str());
      break;
    case Leftover::Kind::ProcessGroup:
      kill(-std::stoi(name), SIGKILL);
      break;
    }
  _exit(0);
}

} // namespace

void startJanitor() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return; // The command itself can do without.
  janitor = fork();
  if (janitor == 0) {
    close(ends[0]);
    serve(ends[1]);
  }
  // If a standard stream is closed, what is printed must not end up here.
  channel = fcntl(ends[0], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  for (const int end : ends)
    close(end);
  Leftover::reportTo(channel);
}

void dismissJanitor() noexcept {
  shutdown(channel, SHUT_WR);
  while (janitor > 0 && waitpid(janitor, nullptr, 0) < 0 && errno == EINTR) {
  }
}

} // namespace pliant::tool
