#include "compiler/shape/Namesakes.h"

#include <algorithm>

namespace pliant {
namespace {

/// Stands between the name and the number. It is ASCII's unit separator, which sorts before any printable character.
constexpr char kSeparator = '\x1F';
constexpr size_t kDigits = 6;

bool isLaterNamesake(const Atom *leaf) {
  return leaf->name.size() > kDigits && leaf->name.end()[-1 - static_cast<int>(kDigits)] == kSeparator;
}

} // namespace

Dim namesakeOf(Dim symbol, size_t number) {
  if (number == 0)
    return symbol;
  std::string digits = std::to_string(number);
  digits.insert(0, kDigits - std::min(digits.size(), kDigits), '0');
  return Dim::symbol(symbol.atom()->name + kSeparator + digits, symbol.range());
}

Dim asDeclared(Dim dim) {
  if (std::ranges::none_of(dim.leaves(), isLaterNamesake))
    return dim;
  return dim.substitute([](Dim leaf) {
    std::string_view name = leaf.atom()->name;
    return isLaterNamesake(leaf.atom()) ? Dim::symbol(name.substr(0, name.size() - kDigits - 1), leaf.range()) : leaf;
  });
}

} // namespace pliant
