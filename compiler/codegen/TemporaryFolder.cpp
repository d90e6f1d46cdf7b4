#include "compiler/codegen/TemporaryFolder.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace pliant {
namespace {

std::filesystem::path makeFolder() {
  llvm::SmallString<128> made;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("pliant", made))
    throw std::system_error(error, "cannot make a temporary folder");
  return std::filesystem::absolute(std::string(made));
}

std::vector<char *> endedByNull(std::vector<std::string> &texts) {
  std::vector<char *> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string &text) { return text.data(); });
  return pointers;
}

/// Starts it in a process group of its own, which then holds whatever it starts in turn. Returns an errno.
int spawn(pid_t &process, std::vector<std::string> &words, std::vector<std::string> &environment,
          const std::string &log) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  int error = posix_spawnp(&process, words[0].c_str(), &files, &attributes, endedByNull(words).data(),
                           endedByNull(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

} // namespace

TemporaryFolder::TemporaryFolder() : folder(makeFolder()), leftover(format::Leftover::Kind::Path, folder) {}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
}

std::string TemporaryFolder::write(const std::string &name, std::string_view bytes) const {
  if (!(std::ofstream(pathOf(name), std::ios::binary) << bytes << std::flush))
    throw std::system_error(errno, std::generic_category(), "cannot write " + pathOf(name));
  return pathOf(name);
}

std::string TemporaryFolder::read(const std::string &name) const {
  auto bytes = llvm::MemoryBuffer::getFile(pathOf(name));
  if (!bytes)
    throw std::system_error(bytes.getError(), "cannot read " + pathOf(name));
  return (*bytes)->getBuffer().str();
}

std::optional<std::string> TemporaryFolder::run(std::vector<std::string> words) const {
  std::vector<std::string> environment{"TMPDIR=" + folder.string()};
  for (char **variable = environ; *variable; ++variable)
    if (!std::string_view(*variable).starts_with("TMPDIR="))
      environment.emplace_back(*variable);
  pid_t process = 0;
  if (int error = spawn(process, words, environment, write("log", "")))
    return "cannot run " + words[0] + ": " + std::generic_category().message(error);
  const format::Leftover group(format::Leftover::Kind::ProcessGroup, std::to_string(process));
  int status = 0;
  while (waitpid(process, &status, 0) < 0 && errno == EINTR) {
  }
  if (status == 0)
    return std::nullopt;
  std::string printed = llvm::StringRef(read("log")).trim().str();
  if (!printed.empty())
    return printed;
  return words[0] + (WIFSIGNALED(status) ? " was ended by a signal: " + std::string(strsignal(WTERMSIG(status)))
                                         : " exited with status " + std::to_string(WEXITSTATUS(status)));
}

} // namespace pliant
