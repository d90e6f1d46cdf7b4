#pragma once

#include <algorithm>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pliant {

inline size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j)
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != to[j - 1])}));
  }
  return row.back();
}

/// The known name that the fewest edits turn `name` into. There must be at least one.
inline std::string nearestName(std::string_view name, const std::vector<std::string> &known) {
  return std::ranges::min(known, {}, [&](const std::string &each) { return editDistance(name, each); });
}

/// "there is no task 'x'; the nearest is 'y'".
inline std::string noSuchName(std::string_view kind, std::string_view name, const std::vector<std::string> &known) {
  return "there is no " + std::string(kind) + " '" + std::string(name) + "'; the nearest is '" +
         nearestName(name, known) + "'";
}

} // namespace pliant
