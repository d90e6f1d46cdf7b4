// What a program's `main` needs of the registry, without MLIR's headers.
#pragma once

#include "compiler/config/Options.h"

namespace pliant {

/// Loads each library that a --plugin among these arguments names. It comes before they are parsed, since plugins add
/// flags. Throws a CompileError.
void loadPlugins(std::span<char *const> arguments);

/// Of every task and extension.
const std::vector<Provider> &allProviders();

} // namespace pliant
