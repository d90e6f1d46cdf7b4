#pragma once

#include "compiler/host/Interface.h"

namespace pliant {

/// The name that an export gets if none is given: the source's, or the folder's if that is only "model".
std::string defaultExportName(const std::filesystem::path &source, const std::filesystem::path &folder);

/// Writes `options.exportDir`. Its host program is an object for the `llvm` host target, and otherwise C.
void writeExport(const HostInterface &interface, const HostOptions &options);

} // namespace pliant
