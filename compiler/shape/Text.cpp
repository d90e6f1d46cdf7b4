// Printing and parsing. A serialised name that is no identifier stands in single quotes, with %XX for odd bytes, and a
// range other than kAnySize follows it in braces: 'past + 1'{1:512}.
#include "compiler/shape/Intern.h"
#include "compiler/shape/Namesakes.h"
#include "compiler/support/Error.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace pliant {
namespace {

using Kind = Atom::Kind;

constexpr std::array<std::pair<Kind, std::string_view>, 5> kOperators{{{Kind::FloorDiv, "floordiv"},
                                                                       {Kind::Mod, "mod"},
                                                                       {Kind::Min, "min"},
                                                                       {Kind::Max, "max"},
                                                                       {Kind::Broadcast, "broadcast"}}};

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isNameCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || isDigit(c) || c == '_' || c == '.';
}
bool isIdentifier(std::string_view name) {
  return !name.empty() && !isDigit(name[0]) && std::ranges::all_of(name, isNameCharacter);
}

std::string quote(std::string_view name) {
  constexpr std::string_view hex = "0123456789ABCDEF";
  std::string text = "'";
  for (char c : name) {
    auto byte = static_cast<unsigned char>(c);
    if (isNameCharacter(c) || std::string_view(" +-*/():,").find(c) != std::string_view::npos)
      text += c;
    else
      text += {'%', hex[byte >> 4], hex[byte & 15]};
  }
  return text + "'";
}

std::string print(Dim dim, bool exact);

std::string printAtom(const Atom &atom, bool exact) {
  if (!atom.isLeaf())
    return std::string(std::ranges::find(kOperators, atom.kind, &decltype(kOperators)::value_type::first)->second) +
           "(" + print(atom.a, exact) + ", " + print(atom.b, exact) + ")";
  if (!exact)
    return isIdentifier(atom.name) ? atom.name : "(" + atom.name + ")";
  std::string text = isIdentifier(atom.name) ? atom.name : quote(atom.name);
  if (atom.range != kAnySize)
    text += "{" + std::to_string(atom.range.least) + ":" + std::to_string(atom.range.most) + "}";
  return text;
}

std::string print(Dim dim, bool exact) {
  std::string text;
  for (const Term &term : dim.terms()) {
    bool negative = term.coefficient < 0;
    if (!text.empty())
      text += negative ? " - " : " + ";
    else if (negative)
      text += "-";
    std::string body = std::to_string(term.coefficient).substr(negative);
    if (body == "1" && !term.factors.empty())
      body.clear();
    for (const Atom *factor : term.factors)
      body += (body.empty() ? "" : "*") + printAtom(*factor, exact);
    text += body;
  }
  return text.empty() ? "0" : text;
}

/// Throws CompileError on text that is not a Dim.
class Parser {
public:
  explicit Parser(std::string_view text) : rest(text) {}

  Dim whole() {
    Dim dim = sum();
    require(!accept(' ') && rest.empty());
    return dim;
  }

private:
  static void require(bool holds) {
    if (!holds)
      throw CompileError("malformed size");
  }

  bool accept(char c) {
    while (rest.starts_with(' '))
      rest.remove_prefix(1);
    bool found = rest.starts_with(c);
    rest.remove_prefix(found);
    return found;
  }

  template <typename T>
  T number(size_t length = std::string_view::npos, int base = 10) {
    T value = 0;
    std::string_view digits = rest.substr(0, length);
    auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
    require(error == std::errc());
    rest.remove_prefix(end - digits.begin());
    return value;
  }

  Dim sum() {
    Dim total = term(accept('-'));
    while (true) {
      bool negative = accept('-');
      if (!negative && !accept('+'))
        return total;
      total = total + term(negative);
    }
  }

  Dim term(bool negative) {
    Dim value = negative ? -1 : 1;
    do {
      accept(' ');
      if (rest.empty() || !isDigit(rest[0])) {
        value = value * factor();
        continue;
      }
      // In two steps, because the magnitude of the lowest int64_t is not one.
      auto magnitude = number<uint64_t>();
      require(magnitude <= uint64_t{1} << 63);
      value = value * static_cast<int64_t>(magnitude / 2) * 2 + value * static_cast<int64_t>(magnitude % 2);
    } while (accept('*'));
    return value;
  }

  std::string name() {
    std::string text;
    bool quoted = accept('\'');
    while (!rest.empty() && (quoted ? rest[0] != '\'' : isNameCharacter(rest[0]))) {
      char c = rest[0];
      rest.remove_prefix(1);
      text += c == '%' ? static_cast<char>(number<unsigned char>(2, 16)) : c;
    }
    require(quoted ? accept('\'') : !text.empty());
    return text;
  }

  Dim factor() {
    std::string word = name();
    if (accept('(')) {
      const auto *found = std::ranges::find(kOperators, word, &decltype(kOperators)::value_type::second);
      require(found != kOperators.end() && ++depth < 1000);
      Dim a = sum();
      require(accept(','));
      Dim b = sum();
      require(accept(')'));
      --depth;
      return apply(found->first, a, b);
    }
    Range range = kAnySize;
    if (accept('{')) {
      range.least = number<int64_t>();
      require(accept(':'));
      range.most = number<int64_t>();
      require(accept('}') && range.least <= range.most);
    }
    return Dim::symbol(word, range);
  }

  std::string_view rest;
  int depth = 0;
};

} // namespace

std::string Dim::str() const {
  Dim declared = asDeclared(*this);
  return declared.isSymbol() ? declared.atom()->name : print(declared, false);
}
std::string Dim::serialize() const { return print(*this, true); }

std::optional<Dim> Dim::parse(std::string_view text) {
  try {
    return Parser(text).whole();
  } catch (const CompileError &) {
    return std::nullopt;
  }
}

} // namespace pliant
