#include "compiler/import/Message.h"

namespace pliant::importer {

std::string Message::str() const {
  std::string whole = text[0];
  for (auto [value, after] : llvm::zip(values, llvm::drop_begin(text)))
    whole += value.str() + after;
  return whole;
}

void Message::append(StringRef piece) { text.back() += piece; }

void Message::append(Dim piece) {
  if (std::optional<int64_t> number = piece.constant()) {
    text.back() += std::to_string(*number);
    return;
  }
  values.push_back(piece);
  text.emplace_back();
}

void Message::append(ArrayRef<Dim> piece) {
  text.back() += "[";
  llvm::interleave(piece, [&](Dim size) { append(size); }, [&] { text.back() += ", "; });
  text.back() += "]";
}

void Message::append(Type piece) { text.back() += formatElement(piece); }

void Message::append(const Message &piece) {
  text.back() += piece.text[0];
  llvm::append_range(text, llvm::drop_begin(piece.text));
  llvm::append_range(values, piece.values);
}

} // namespace pliant::importer
