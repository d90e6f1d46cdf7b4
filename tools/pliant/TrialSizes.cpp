#include "tools/pliant/TrialSizes.h"

#include "measure/SampleInputs.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

namespace pliant::tool {
namespace {

/// The size that a name such as "past + seq" or "past + 1" claims, if all its terms are known.
std::optional<int64_t> sumIn(llvm::StringRef name, const measure::Sizes &sizes) {
  llvm::SmallVector<llvm::StringRef> terms;
  name.split(terms, '+');
  int64_t sum = 0;
  for (const llvm::StringRef term : terms) {
    const auto known = sizes.find(term.trim().str());
    int32_t number = 0;
    if (known == sizes.end() && term.trim().getAsInteger(10, number))
      return std::nullopt;
    sum += known == sizes.end() ? number : known->second;
  }
  return sum;
}

} // namespace

std::set<measure::Sizes> trialSizes(const pliant_model &model, const std::map<std::string, DimRange> &asked,
                                    bool large) {
  std::map<std::string, DimRange> ranges;
  std::set<std::string> leading; // Likely a batch, and so kept small.
  measure::forEachDynamicAxis(model, [&](const pliant_port *port, size_t position, const pliant_axis &axis) {
    ranges.emplace(axis.name,
                   DimRange{axis.least, axis.most, axis.typical < 0 ? std::nullopt : std::optional(axis.typical)});
    if (position == 0 && pliant_port_rank(port) > 1)
      leading.insert(axis.name);
  });
  for (const auto &[name, range] : asked)
    ranges[name] = range;

  // Many long axes would make a tensor that the interpreter never finishes.
  const size_t longAxes = ranges.size() - leading.size();
  const int64_t big = longAxes == 1 ? 4096 : longAxes == 2 ? 224 : 32;
  std::vector<measure::Sizes> sets(large ? 2 : 5);
  for (int64_t number = 0; const auto &[name, range] : ranges) {
    const bool isSmall = longAxes > 3 || leading.contains(name);
    const std::vector<int64_t> sizes = large ? std::vector<int64_t>{isSmall ? 1 : big, isSmall ? 2 : big + big / 7}
                                             : std::vector<int64_t>{1, 2 + number++ % 4, isSmall ? 2 : 37,
                                                                    isSmall ? 1 : 64, range.typical.value_or(1)};
    for (size_t set = 0; set < sets.size(); ++set)
      sets[set][name] = std::clamp(sizes[set], range.least, range.most);
  }
  for (measure::Sizes &sizes : sets)
    for (auto &[name, size] : sizes)
      size = std::clamp(sumIn(name, sizes).value_or(size), ranges[name].least, ranges[name].most);
  return {sets.begin(), sets.end()};
}

} // namespace pliant::tool
