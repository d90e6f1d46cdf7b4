// The compile cache: a folder of artifacts, each named by a hash of all that it was made from. An entry appears by a
// rename and is never changed, so there are no locks, and a kill leaves nothing half-written under an entry's name.
#pragma once

#include "compiler/task/Task.h"

namespace pliant {

struct CompileJob {
  const Task &task;
  const std::filesystem::path &source;
  const CompileOptions &options;
};

/// PLIANT_CACHE_DIR, or else "pliant" in the user's cache folder. Empty if there is none.
std::filesystem::path defaultCacheFolder();

/// Calls `use` with the job's artifact, which `compile` first writes unless the cache has one that `use` takes without
/// throwing a std::runtime_error. Returns false, and leaves the job to the caller, if the folder is empty, "off" or
/// unwritable, or if the job has other results than an artifact.
bool useCache(const std::filesystem::path &folder, const CompileJob &job,
              llvm::function_ref<void(const std::filesystem::path &)> compile,
              llvm::function_ref<void(const std::filesystem::path &)> use);

} // namespace pliant
