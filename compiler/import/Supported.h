#pragma once

#include <map>
#include <string>
#include <vector>

namespace pliant {

/// The names of the operators that can be imported, by family.
std::map<std::string, std::vector<std::string>> supportedOperators();

} // namespace pliant
