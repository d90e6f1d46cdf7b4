#include "runtime/format/Leftover.h"

#include <cerrno>
#include <sys/socket.h>

namespace pliant::format {
namespace {

int janitor = -1;

} // namespace

Leftover::Leftover(Kind kind, const std::string &name) : message(std::string{kBegins, static_cast<char>(kind)} + name) {
  send();
}

Leftover::~Leftover() {
  message[0] = kEnds;
  send();
}

void Leftover::reportTo(int socket) { janitor = socket; }

void Leftover::send() const {
  while (janitor >= 0 && ::send(janitor, message.data(), message.size(), MSG_NOSIGNAL) < 0 && errno == EINTR) {
  }
}

} // namespace pliant::format
