#include "compiler/support/CText.h"

#include "llvm/ADT/StringExtras.h"

namespace pliant {

std::string cString(llvm::StringRef bytes) {
  std::string text = "\"";
  for (unsigned char byte : bytes) {
    char before = text.back();
    bool pairsUp = (byte == '?' && before == '?') || (byte == '/' && before == '*') || (byte == '*' && before == '/');
    // EmitC reads braces as places for values.
    if (llvm::isPrint(byte) && !pairsUp && !llvm::StringRef("\"\\{}").contains(byte))
      text += byte;
    else // Unlike a hexadecimal escape, an octal one ends after three digits.
      text += {'\\', llvm::hexdigit(byte >> 6), llvm::hexdigit(byte >> 3 & 7), llvm::hexdigit(byte & 7)};
  }
  return text + '"';
}

std::string cWord(llvm::StringRef bytes) {
  std::string word = bytes.str();
  std::ranges::replace_if(word, [](char byte) { return !llvm::isAlnum(byte); }, '_');
  return word;
}

} // namespace pliant
