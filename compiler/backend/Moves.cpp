#include "compiler/backend/Moves.h"

#include "compiler/support/Error.h"

namespace pliant {

void Moves::offer(std::string name, const CompilationInfo &to, double cost) {
  constexpr double kHopeless = 1.12;
  if (cost > kHopeless || to == from || llvm::any_of(offered, [&](const Move &move) { return move.to == to; }))
    return;
  try {
    to.validate();
  } catch (const CompileError &) {
    return;
  }
  offered.push_back({to, std::move(name), cost});
}

void Moves::scaleCacheTile(const std::string &name, size_t position, int64_t step, Range range, int64_t enough) {
  int64_t present = std::min(from.lowering.cacheTile[position], enough);
  for (auto [suffix, size] : {std::pair(" /2", (present + 1) / 2),
                              {" x2", present * 2},
                              {" /4", (present + 3) / 4},
                              {" x4", present * 4},
                              {" /16", (present + 15) / 16}}) {
    size = std::max<int64_t>((std::min(size, enough) + step - 1) / step, 1) * step;
    CompilationInfo to = from;
    to.lowering.cacheTile[position] = size;
    if (size >= range.least && size <= range.most && std::min(size, enough) != present)
      offer(name + suffix, to);
  }
}

} // namespace pliant
