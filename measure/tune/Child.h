#pragma once

#include "llvm/Support/JSON.h"

#include <functional>
#include <sys/types.h>

namespace pliant::tune {

namespace json = llvm::json;

/// A fork of this process that answers requests, so that whatever goes wrong there leaves the tuner whole. It dies with
/// its parent, which must have no other threads.
class Child {
public:
  struct Reply {
    json::Value value = nullptr;
    std::string failure;  ///< What it threw, or how it died. Empty if it answered.
    bool isFault = false; ///< The failure lies in the user's model or data, and is no bug.
  };

  explicit Child(const std::function<json::Value(const json::Value &)> &serve);
  Child(const Child &) = delete;
  Child &operator=(const Child &) = delete;
  ~Child();

  void send(const json::Value &request) const;
  /// Nothing if there is none within this time.
  std::optional<Reply> receive(int milliseconds);

private:
  pid_t process = 0;
  int socket = -1;
};

/// For what a child was sent or has sent back, whose form is known.
template <typename Value>
Value decode(const json::Value &message) {
  Value value;
  json::Path::Root root;
  if (!fromJSON(message, value, root))
    throw std::logic_error("the tuner's processes misunderstand each other: " + llvm::toString(root.getError()));
  return value;
}

} // namespace pliant::tune
