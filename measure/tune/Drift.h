#pragma once

#include <cstdint>
#include <vector>

namespace pliant::tune {

/// Takes the nanoseconds of each launch in each of several runs, and gives what they would be on a steadier machine.
///
/// When a machine slows down, launches that follow each other slow down together. So each time is corrected by how its
/// neighbours fared in that run, as far as neighbours have gone together in these runs. Each launch must have had its
/// candidates in an order of its own, or what they all gain would count as drift. A time of 0 stays so.
std::vector<std::vector<int64_t>> withoutDrift(std::vector<std::vector<int64_t>> times);

} // namespace pliant::tune
