// What `pliant tune` tells people and programs.
#pragma once

#include "measure/tune/State.h"

namespace pliant::tool {

/// One line, with a bar.
std::string progressLine(const tune::State *state, const tune::Budget &budget, std::string_view stage);

/// What --json prints.
llvm::json::Object tuneReport(const tune::State &state);
/// The same as tables, for people.
std::string tuneTables(const llvm::json::Value &report);

/// What a custom search is told of a site.
llvm::json::Object describeSite(const tune::State &state, const tune::Site &site, const tune::Workload &workload);

} // namespace pliant::tool
