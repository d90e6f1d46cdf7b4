#include "runtime/format/ProtectedFiles.h"

namespace pliant::format {
namespace {

namespace fs = std::filesystem;

std::map<fs::path, std::string> roles;

} // namespace

void protectFile(const fs::path &path, const std::string &role) {
  if (std::error_code ignored; fs::is_regular_file(path, ignored))
    roles.try_emplace(fs::canonical(path, ignored), role);
}

const std::map<fs::path, std::string> &protectedFiles() { return roles; }

void refuseIfProtected(const fs::path &path) {
  std::error_code ignored;
  // As an AtomicFile resolves it: "missing/../model.onnx" is the model.
  const fs::path destination = fs::weakly_canonical(path, ignored);
  for (const auto &[file, role] : roles)
    if (fs::equivalent(file, destination, ignored))
      throw OverwriteError("writing " + path.string() + " would replace " + role + ", " + file.string());
}

} // namespace pliant::format
