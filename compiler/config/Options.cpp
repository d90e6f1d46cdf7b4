#include "compiler/config/Options.h"

#include "compiler/support/Error.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

namespace pliant {
namespace {

using Texts = std::vector<std::string>;

/// Splits "NAME=VALUE" at the given position of its '='.
std::pair<std::string, std::string_view> splitAt(std::string_view text, size_t equals) {
  if (equals == std::string_view::npos || equals == 0 || equals + 1 == text.size())
    throw CompileError("expected a name, '=' and a value");
  return {std::string(text.substr(0, equals)), text.substr(equals + 1)};
}

/// Parses integers between colons, which must not decrease.
std::vector<int64_t> parseRange(std::string_view text) {
  std::vector<int64_t> values;
  for (size_t start = 0; start <= text.size();) {
    const std::string_view part = text.substr(start, text.find(':', start) - start);
    const auto [end, error] = std::from_chars(part.begin(), part.end(), values.emplace_back());
    if (error != std::errc() || end != part.end())
      throw CompileError("'" + std::string(part) + "' is not a 64-bit integer");
    start += part.size() + 1;
  }
  if (!std::ranges::is_sorted(values))
    throw CompileError("the numbers must go from least to most");
  return values;
}

template <typename Value>
void insertOnce(std::map<std::string, Value> &map, const std::string &name, const Value &value) {
  if (!map.emplace(name, value).second)
    throw CompileError("'" + name + "' is given twice");
}

template <typename Value, typename Print>
Texts printMap(const std::map<std::string, Value> &map, Print print) {
  Texts texts;
  for (const auto &[name, value] : map)
    texts.push_back(name + "=" + print(value));
  return texts;
}

void parseDim(CompileOptions &options, std::string_view text) {
  const auto [name, range] = splitAt(text, text.rfind('='));
  const std::vector<int64_t> sizes = parseRange(range);
  if (sizes.size() > 3)
    throw CompileError("expected SIZE, LEAST:MOST or LEAST:TYPICAL:MOST");
  if (sizes.front() < 0)
    throw CompileError("a size cannot be negative");
  insertOnce(options.dims, name,
             DimRange{sizes.front(), sizes.back(), sizes.size() == 3 ? std::optional(sizes[1]) : std::nullopt});
}

Texts printDims(const CompileOptions &options) {
  return printMap(options.dims, [](const DimRange &range) {
    std::string text = std::to_string(range.least);
    if (range.typical)
      text += ":" + std::to_string(*range.typical);
    if (range.typical || range.most != range.least)
      text += ":" + std::to_string(range.most);
    return text;
  });
}

void parseConstant(CompileOptions &options, std::string_view text) {
  const auto [name, path] = splitAt(text, text.find('='));
  insertOnce(options.constants, name, std::filesystem::path(path));
}

Texts printConstants(const CompileOptions &options) {
  return printMap(options.constants, [](const std::filesystem::path &path) { return path.string(); });
}

void parseValueBounds(CompileOptions &options, std::string_view text) {
  const auto [name, range] = splitAt(text, text.rfind('='));
  const std::vector<int64_t> bounds = parseRange(range);
  if (bounds.size() != 2)
    throw CompileError("expected LEAST:MOST");
  insertOnce(options.valueBounds, name, ValueBounds{bounds[0], bounds[1]});
}

Texts printValueBounds(const CompileOptions &options) {
  return printMap(options.valueBounds, [](const ValueBounds &bounds) {
    return std::to_string(bounds.least) + ":" + std::to_string(bounds.most);
  });
}

void parseTarget(CompileOptions &options, std::string_view text) {
  if (std::ranges::find(options.targets, text) == options.targets.end())
    options.targets.emplace_back(text);
}

template <auto member>
void parseText(CompileOptions &options, std::string_view text) {
  options.*member = text;
}

/// For an option whose default is the only value that Pliant implements.
template <auto member>
void parseOnlyDefault(CompileOptions &, std::string_view text) {
  if (const std::string only = CompileOptions{}.*member; text != only)
    throw CompileError("only '" + only + "' is supported");
}

template <auto member>
Texts printText(const CompileOptions &options) {
  return options.*member == CompileOptions{}.*member ? Texts{} : Texts{options.*member};
}

constexpr auto kOptions = std::to_array<Option>({
    {"dim", "dims", "NAME=SIZE|LEAST:MOST|LEAST:TYPICAL:MOST",
     "Fix a dimension, or promise its range, which is checked at run time. By default any size works.", true,
     Recorded::Fully, parseDim, printDims},
    {"constant", "constants", "NAME=FILE.npy", "Bind an input at compile time.", true, Recorded::NameOnly,
     parseConstant, printConstants},
    {"value-bounds", "value_bounds", "NAME=LEAST:MOST", "The range of an integer input that decides shapes.", true,
     Recorded::Fully, parseValueBounds, printValueBounds},
    {"target", "target", "TARGET",
     "What to generate code for, such as cpu:x86-64-v3. The default, cpu, is this machine.", true, Recorded::Fully,
     parseTarget, [](const CompileOptions &options) { return options.targets; }},
    {"host-target", "host_target", "executor", "The form of the host program.", false, Recorded::Fully,
     parseOnlyDefault<&CompileOptions::hostTarget>, printText<&CompileOptions::hostTarget>},
    {"precision", "precision", "f32", "The precision of arithmetic; f32 keeps the model's own types.", false,
     Recorded::Fully, parseOnlyDefault<&CompileOptions::precision>, printText<&CompileOptions::precision>},
    {"stop-after", "stop_after", "STAGE", "Write the textual IR after this stage instead of an artifact.", false,
     Recorded::Never, parseText<&CompileOptions::stopAfter>, printText<&CompileOptions::stopAfter>},
    {"dump-ir", "dump_ir", "DIR", "Write the textual IR after every stage into this folder.", false, Recorded::Never,
     parseText<&CompileOptions::dumpDir>, printText<&CompileOptions::dumpDir>},
});

size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j)
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != to[j - 1])}));
  }
  return row.back();
}

} // namespace

void Option::apply(CompileOptions &options, std::string_view text) const {
  try {
    if (text.empty())
      throw CompileError("expected " + std::string(valueName));
    parse(options, text);
  } catch (const CompileError &error) {
    throw CompileError("--" + std::string(flag) + " '" + std::string(text) + "': " + error.what());
  }
}

std::span<const Option> allOptions() { return kOptions; }

const Option &findPythonOption(std::string_view pythonName) {
  std::vector<std::string_view> names;
  for (const Option &option : kOptions) {
    if (option.pythonName == pythonName)
      return option;
    names.push_back(option.pythonName);
  }
  throw CompileError("there is no option '" + std::string(pythonName) + "'; the nearest is '" +
                     std::string(nearestName(pythonName, names)) + "'");
}

std::vector<std::pair<std::string, std::string>> recordedOptions(const CompileOptions &options) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const Option &option : kOptions) {
    if (option.recorded == Recorded::Never)
      continue;
    for (const std::string &text : option.print(options))
      pairs.emplace_back(option.flag, option.recorded == Recorded::NameOnly ? text.substr(0, text.find('=')) : text);
  }
  return pairs;
}

std::string_view nearestName(std::string_view name, std::span<const std::string_view> candidates) {
  return std::ranges::min(candidates, {}, [&](std::string_view candidate) { return editDistance(name, candidate); });
}

} // namespace pliant
