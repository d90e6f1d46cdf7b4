// Text for the user, in which sizes that only a run can tell keep their places.
#pragma once

#include "compiler/ir/Graph.h"
#include "compiler/support/Error.h"

#include <string>

namespace pliant::importer {

/// Made of pieces: text, numbers, Dims, shapes and element types. It reads text[0], values[0], text[1] and so on.
struct Message {
  SmallVector<std::string, 1> text{""};
  Shape values;

  template <typename... Pieces>
  static Message of(const Pieces &...pieces) {
    Message message;
    (message.append(pieces), ...);
    return message;
  }

  /// With formulas in place of the values.
  std::string str() const;

private:
  void append(StringRef piece);
  void append(Dim piece);
  void append(ArrayRef<Dim> piece);
  void append(Type piece);
  void append(const Message &piece);
};

/// Rejects the model. While a node is being imported, the caller's caller puts that node's name in front.
template <typename... Pieces>
[[noreturn]] void refuse(const Pieces &...pieces) {
  throw CompileError(Message::of(pieces...).str());
}

} // namespace pliant::importer
