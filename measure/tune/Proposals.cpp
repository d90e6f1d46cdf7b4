#include "measure/tune/Proposals.h"

namespace pliant::tune {
namespace {

/// For a move of which nothing is known, and the least for any.
constexpr double kBlindHope = 0.015, kFaintHope = 0.001;

double hopeFor(const State &state, const Site &site, const Workload &workload, const Move &move) {
  constexpr double kTrustInModel = 0.5, kLargestLesson = 0.15, kLeastGain = 0.004, kDoubt = 0.1;
  double sum = std::max(kBlindHope + kTrustInModel * (1 - move.cost), kFaintHope), count = 1;
  const GeneratorId generator = state.infoOf(site, site.best).translation.generator;
  for (const size_t number : llvm::make_first_range(workload.launches)) {
    const Site &other = state.sites[number];
    if (const auto lesson = other.lessons.find(move.name);
        lesson != other.lessons.end() && state.infoOf(other, other.best).translation.generator == generator) {
      sum += std::clamp(lesson->second, 0.0, kLargestLesson);
      ++count;
    }
  }
  const auto own = site.lessons.find(move.name);
  if (own == site.lessons.end())
    return sum / count;
  return own->second > kLeastGain ? own->second : kDoubt * sum / count;
}

} // namespace

std::vector<Proposal> proposeMoves(const State &state, const Site &site, const Workload &workload) {
  std::vector<Proposal> proposals{{{site.untuned, "untuned", 1}, site.inherited == kOwn ? 0.0 : 1.0}};
  for (const Site &other : state.sites)
    if (other.kernel == site.kernel && other.best != kOwn && &other != &site)
      proposals.push_back({{state.infoOf(other, other.best), "another shape's", 1}, kBlindHope});
  for (Move &move :
       state.model.movesFrom(site.kernel, state.infoOf(site, site.best), site.symbols, state.rig.threads)) {
    const double hope = hopeFor(state, site, workload, move);
    proposals.push_back({std::move(move), hope});
  }
  return proposals;
}

} // namespace pliant::tune
