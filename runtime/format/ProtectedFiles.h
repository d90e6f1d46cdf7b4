// The files that this process must not write over, such as those that a command reads. Every AtomicFile obeys the list,
// so no writer needs to know what is on it. Only the compiler's main thread adds to it.
#pragma once

#include <filesystem>
#include <map>
#include <stdexcept>
#include <string>

namespace pliant::format {

struct OverwriteError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// `role` is for the message, such as "the source model". Anything but a regular file is passed over.
void protectFile(const std::filesystem::path &path, const std::string &role);

/// Roles by absolute path.
const std::map<std::filesystem::path, std::string> &protectedFiles();

/// Throws an OverwriteError if the path leads to one of them, by any spelling or link.
void refuseIfProtected(const std::filesystem::path &path);

} // namespace pliant::format
