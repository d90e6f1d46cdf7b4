// The names that `--state` adds to a model, which docs/state.md explains.
#pragma once

#include <string_view>

namespace pliant::format {

/// After a dimension's name: the dimension that says how much room there is for it, and the empty input that has it.
inline constexpr std::string_view kRoomSuffix = ".room", kLengthSuffix = ".length";
/// An empty input, and its dimension: how many of the last positions the other outputs are to have, at most.
inline constexpr std::string_view kLastPositions = "state.last";

} // namespace pliant::format
