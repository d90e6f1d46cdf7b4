// How a generator tells the tuner its legal space: as the moves from any one configuration to its neighbours.
#pragma once

#include "compiler/config/CompilationInfo.h"
#include "compiler/shape/Dim.h"

namespace pliant {

struct Move {
  CompilationInfo to;
  /// What it changes, such as "unroll 2". One that pays on a kernel is tried early on others.
  std::string name;
  /// The time that the generator's cost model expects, over that before the move. 1 where it has no opinion.
  double cost;
};

class Moves {
public:
  /// `sizeOf` evaluates a size of the kernel at the shape that is being tuned.
  Moves(CompilationInfo from, std::function<int64_t(Dim)> sizeOf, int64_t threads)
      : from(std::move(from)), sizeOf(std::move(sizeOf)), threads(threads) {}

  /// Adds the move, unless it leads nowhere, the validator refuses it, or it is expected to be much slower.
  void offer(std::string name, const CompilationInfo &to, double cost = 1);

  /// A move to each of these values of a field of the lowering config.
  template <typename Value>
  void vary(const std::string &name, Value LoweringConfig::*field,
            std::initializer_list<std::type_identity_t<Value>> values) {
    for (Value value : values) {
      CompilationInfo to = from;
      to.lowering.*field = value;
      if constexpr (std::is_enum_v<Value>)
        offer(name + " " + wordFor(value), to);
      else
        offer(name + " " + std::to_string(value), to);
    }
  }

  /// Moves that scale entry `position` of the cache tile, to a multiple of `step` within `range`. Sizes from `enough`
  /// up all do the same at this shape.
  void scaleCacheTile(const std::string &name, size_t position, int64_t step, Range range, int64_t enough);

  const CompilationInfo from;
  const std::function<int64_t(Dim)> sizeOf;
  const int64_t threads;
  std::vector<Move> offered;
};

} // namespace pliant
