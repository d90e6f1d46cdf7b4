// The compile options. Each is declared once, in the table in Options.cpp, which every front end reads.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pliant {

/// The sizes that a dimension may take. It is fixed if `least == most`.
struct DimRange {
  int64_t least, most;
  std::optional<int64_t> typical;
  bool operator==(const DimRange &) const = default;
};

struct ValueBounds {
  int64_t least, most;
  bool operator==(const ValueBounds &) const = default;
};

struct CompileOptions {
  std::map<std::string, DimRange> dims;
  std::map<std::string, std::filesystem::path> constants;
  std::map<std::string, ValueBounds> valueBounds;
  std::vector<std::string> targets; ///< Empty means "cpu".
  std::string hostTarget = "executor";
  std::string precision = "f32";
  std::string stopAfter;         ///< If set, the output is the textual IR after this stage, not an artifact.
  std::filesystem::path dumpDir; ///< If set, receives the IR after every stage.
  bool operator==(const CompileOptions &) const = default;
};

/// How much of an option an artifact records. Paths are left out, so that the same model gives the same bytes wherever
/// its files lie.
enum class Recorded : uint8_t { Fully, NameOnly, Never };

struct Option {
  std::string_view flag; ///< Without its dashes, such as "value-bounds".
  std::string_view pythonName;
  std::string_view valueName; ///< The form of the value, for help.
  std::string_view help;
  bool repeatable;
  Recorded recorded;
  /// Throws a CompileError that says what is wrong with the text. `apply` adds which option it was.
  void (*parse)(CompileOptions &, std::string_view text);
  /// One text for each time that the flag would be given: none if the option has its default.
  std::vector<std::string> (*print)(const CompileOptions &);

  /// Takes in one use of the flag. Throws a CompileError that names the flag, the text and the fault.
  void apply(CompileOptions &options, std::string_view text) const;
};

std::span<const Option> allOptions();

/// Throws a CompileError that names the nearest option if there is no such one.
const Option &findPythonOption(std::string_view pythonName);

/// The options that are set, as (flag, text) in the order of the table, for an artifact to record.
std::vector<std::pair<std::string, std::string>> recordedOptions(const CompileOptions &options);

/// The candidate that the fewest edits turn `name` into, for "did you mean". There must be at least one.
std::string_view nearestName(std::string_view name, std::span<const std::string_view> candidates);

} // namespace pliant
