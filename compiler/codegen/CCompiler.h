#pragma once

#include "compiler/config/Target.h"

#include <map>

namespace pliant {

/// Compiles the file `main` of `files`, which are texts by name, into the bytes of a position-independent object.
/// `command` is a program and its arguments, where "{triple}" stands for the target's; no shell sees it. Throws a
/// CompileError if it cannot be run, fails, or compiles for another architecture.
std::string compileC(const std::map<std::string, std::string> &files, const std::string &main, const Target &target,
                     std::string command);

} // namespace pliant
