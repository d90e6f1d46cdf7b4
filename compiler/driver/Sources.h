#pragma once

#include "compiler/config/Options.h"

namespace pliant {

/// Keeps this process from writing over the files that compiling the source reads: itself, those that it refers to, and
/// those that the options name. What is wrong with any of them is left for the compile to say.
void protectSources(const std::filesystem::path &source, const CompileOptions &options);

} // namespace pliant
