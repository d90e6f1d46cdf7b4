// How compile options are declared and held. A *provider* is a struct of typed fields with their defaults, which
// declares an option for each:
//
//   struct ClipOptions {
//     double limit = 0;
//     static Provider declare() { return {"Clipping", {option<&ClipOptions::limit>({"clip", "X", "Clip to X."})}}; }
//   };
//
// The command line, Python, pliant-opt and --help all read that one declaration.
#pragma once

#include <any>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <typeindex>
#include <utility>
#include <vector>

namespace pliant {

/// The values of any number of providers. One that was never edited has its defaults.
class CompileOptions {
public:
  template <typename Values>
  const Values &get() const {
    static const Values kDefaults;
    const auto found = values.find(typeid(Values));
    return found == values.end() ? kDefaults : std::any_cast<const Values &>(found->second);
  }

  template <typename Values>
  Values &edit() {
    return std::any_cast<Values &>(values.try_emplace(typeid(Values), Values()).first->second);
  }

private:
  std::map<std::type_index, std::any> values;
};

/// How much of an option an artifact records. Paths are left out, so that the same model gives the same bytes wherever
/// its files lie. `Never` is for an option that does not change what the artifact computes.
enum class Recorded : uint8_t { Fully, NameOnly, Never };

using Texts = std::vector<std::string>;
using Paths = std::vector<std::filesystem::path>;
using NamedPaths = std::map<std::string, std::filesystem::path>;

struct OptionText {
  std::string flag;      ///< Without its dashes, such as "value-bounds".
  std::string valueName; ///< The form of the value, for help.
  std::string help;
  Recorded recorded = Recorded::Fully;
  std::string pythonName; ///< By default the flag, with underscores.
};

struct Option : OptionText {
  bool repeatable;
  /// Throws a CompileError that says what is wrong with the text. `apply` adds which option it was.
  void (*parse)(CompileOptions &, std::string_view text);
  /// One text for each time that the flag would be given: none if the option has its default.
  Texts (*print)(const CompileOptions &);
  /// The files that it names. Unless it is never recorded, their contents are part of the cache's key.
  Paths (*files)(const CompileOptions &);

  /// Takes in one use of the flag. Throws a CompileError that names the flag, the text and the fault.
  void apply(CompileOptions &options, std::string_view text) const;
};

struct Provider {
  std::string title; ///< Heads its options in --help.
  std::vector<Option> options;
};

/// The types that a field may have. Another needs these two overloads in its own namespace.
void parseValue(std::string_view text, std::string &value);
void parseValue(std::string_view text, std::filesystem::path &value);
void parseValue(std::string_view text, bool &value);
void parseValue(std::string_view text, int64_t &value);
void parseValue(std::string_view text, double &value);
inline std::string printValue(const std::string &value) { return value; }
inline std::string printValue(const std::filesystem::path &value) { return value; }
inline std::string printValue(bool value) { return value ? "true" : "false"; }
inline std::string printValue(int64_t value) { return std::to_string(value); }
std::string printValue(double value);

namespace detail {

/// Splits "NAME=VALUE". A '=' belongs to the value if that is a path, and otherwise to the name.
std::pair<std::string, std::string_view> splitNamed(std::string_view text, bool isPath);
[[noreturn]] void refuseRepeated(const std::string &name);
std::string pythonNameOf(const OptionText &text);

/// A field is one value, a vector of them or a map from names to them. The last two take the flag repeatedly.
template <typename Value>
struct Field {
  using Item = Value;
  static void parse(std::string_view text, Value &field) { parseValue(text, field); }
  static void forEach(const Value &field, auto visit) { visit("", field); }
};

template <typename Value>
struct Field<std::vector<Value>> {
  using Item = Value;
  static void parse(std::string_view text, std::vector<Value> &field) { parseValue(text, field.emplace_back()); }
  static void forEach(const std::vector<Value> &field, auto visit) {
    for (const Value &value : field)
      visit("", value);
  }
};

template <typename Value>
struct Field<std::map<std::string, Value>> {
  using Item = Value;
  static void parse(std::string_view text, std::map<std::string, Value> &field) {
    const auto [name, rest] = splitNamed(text, std::is_same_v<Value, std::filesystem::path>);
    if (field.contains(name))
      refuseRepeated(name);
    parseValue(rest, field[name]);
  }
  static void forEach(const std::map<std::string, Value> &field, auto visit) {
    for (const auto &[name, value] : field)
      visit(name + "=", value);
  }
};

template <auto Member, typename Values, typename Value>
Option declare(OptionText text, Value Values::*) {
  using Kind = Field<Value>;
  text.pythonName = pythonNameOf(text);
  const auto parse = [](CompileOptions &all, std::string_view given) {
    Kind::parse(given, all.edit<Values>().*Member);
  };
  const auto print = [](const CompileOptions &all) {
    Texts texts;
    if (all.get<Values>().*Member != Values().*Member)
      Kind::forEach(all.get<Values>().*Member,
                    [&](const std::string &name, const auto &item) { texts.push_back(name + printValue(item)); });
    return texts;
  };
  const auto files = [](const CompileOptions &all) {
    Paths paths;
    if constexpr (std::is_same_v<typename Kind::Item, std::filesystem::path>)
      Kind::forEach(all.get<Values>().*Member, [&](const std::string &, const auto &path) { paths.push_back(path); });
    std::erase(paths, "");
    return paths;
  };
  return {std::move(text), !std::is_same_v<Value, typename Kind::Item>, parse, print, files};
}

} // namespace detail

/// The option that sets one field of a provider.
template <auto Member>
Option option(OptionText text) {
  return detail::declare<Member>(std::move(text), Member);
}

/// Every option of these providers, in order.
std::vector<Option> optionsOf(std::span<const Provider> providers);

/// The options that are set, as (flag, text), for an artifact to record.
std::vector<std::pair<std::string, std::string>> recordedOptions(std::span<const Provider> providers,
                                                                 const CompileOptions &options);

} // namespace pliant
