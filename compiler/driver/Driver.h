#pragma once

#include "compiler/config/Options.h"

#include <functional>

namespace pliant {

/// Runs the task that the options or the source's name choose; with --stop-after, the output is IR. It appears whole or
/// not at all, and may be empty if there is an export. The cache is used only if the options name one. Throws
/// CompileError, std::system_error for a file that cannot be written, format::OverwriteError, or InternalError.
/// A caller that will never write to the output may take it as a hard link to the cache's entry, which saves a copy.
void compileFile(const std::filesystem::path &source, const std::filesystem::path &output,
                 const CompileOptions &options, bool mayLink);

/// For a command that needs an artifact only for a moment: calls `use` with one, from the default cache unless the
/// options name another. `use` must throw a std::runtime_error if the file is not whole, and may then be called again.
void withArtifact(const std::filesystem::path &source, const CompileOptions &options,
                  const std::function<void(const std::filesystem::path &)> &use);

} // namespace pliant
