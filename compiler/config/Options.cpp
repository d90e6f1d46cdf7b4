#include "compiler/config/Options.h"

#include "compiler/support/Error.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace pliant {
namespace {

template <typename Number>
void parseNumber(std::string_view text, Number &value, const char *kind) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end())
    throw CompileError("'" + std::string(text) + "' is not " + kind);
}

} // namespace

void parseValue(std::string_view text, std::string &value) { value = text; }
void parseValue(std::string_view text, std::filesystem::path &value) { value = text; }
void parseValue(std::string_view text, int64_t &value) { parseNumber(text, value, "a 64-bit integer"); }
void parseValue(std::string_view text, double &value) { parseNumber(text, value, "a number"); }

void parseValue(std::string_view text, bool &value) {
  value = text == "true";
  if (!value && text != "false")
    throw CompileError("expected true or false");
}

std::string printValue(double value) {
  std::array<char, 32> text = {};
  return {text.data(), std::to_chars(text.begin(), text.end(), value).ptr};
}

std::pair<std::string, std::string_view> detail::splitNamed(std::string_view text, bool isPath) {
  const size_t equals = isPath ? text.find('=') : text.rfind('=');
  if (equals == std::string_view::npos || equals == 0 || equals + 1 == text.size())
    throw CompileError("expected a name, '=' and a value");
  return {std::string(text.substr(0, equals)), text.substr(equals + 1)};
}

void detail::refuseRepeated(const std::string &name) { throw CompileError("'" + name + "' is given twice"); }

std::string detail::pythonNameOf(const OptionText &text) {
  std::string name = text.pythonName.empty() ? text.flag : text.pythonName;
  std::ranges::replace(name, '-', '_');
  return name;
}

void Option::apply(CompileOptions &options, std::string_view text) const {
  try {
    if (text.empty())
      throw CompileError("expected " + valueName);
    parse(options, text);
  } catch (const CompileError &error) {
    throw CompileError("--" + flag + " '" + std::string(text) + "': " + error.what());
  }
}

std::vector<Option> optionsOf(std::span<const Provider> providers) {
  std::vector<Option> options;
  for (const Provider &provider : providers)
    options.insert(options.end(), provider.options.begin(), provider.options.end());
  return options;
}

std::vector<std::pair<std::string, std::string>> recordedOptions(std::span<const Provider> providers,
                                                                 const CompileOptions &options) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const Option &option : optionsOf(providers)) {
    if (option.recorded == Recorded::Never)
      continue;
    for (const std::string &text : option.print(options))
      pairs.emplace_back(option.flag, option.recorded == Recorded::Fully ? text
                                      : option.repeatable                ? text.substr(0, text.find('='))
                                                                         : "");
  }
  return pairs;
}

} // namespace pliant
