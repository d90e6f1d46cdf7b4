// The compiler, as a child process: a second LLVM or protobuf in the host's process could crash it.
// tools/pliant/Provider.h has the other end.
#pragma once

#include "provider/OnnxWriter.h"
#include "runtime/core/Artifact.h"
#include "runtime/core/Descriptor.h"

namespace pliant::provider {

/// One of the compiler's commands, with the model in `files`. It dies with the thread that made it.
class Child {
public:
  Child(const std::string &compiler, std::vector<std::string> arguments, const ModelFiles &files);
  Child(const Child &) = delete;
  Child &operator=(const Child &) = delete;
  ~Child();

  void send(char byte) const;
  /// If it has ended instead, throws with what it said.
  std::string receive();
  /// Waits for it to end, and gives what it said.
  std::string finish();

private:
  void wait() noexcept;

  ScratchFile messages;
  std::optional<runtime::Descriptor> socket;
  std::string received;
  pid_t process = 0;
  int ending = 0; ///< As waitpid gives it.
};

/// As the Survey of compiler/import/Survey.h.
struct Verdict {
  std::string refusal;
  std::map<std::string, std::string> refusedNodes;
  std::map<std::string, std::vector<int64_t>> outputShapes;
};

/// Answers any number of questions with one process, which starts at the first.
class Surveyor {
public:
  explicit Surveyor(const Settings &settings) : settings(settings) {}

  Verdict survey(const Graph &graph, const Region &region);

private:
  const Settings &settings;
  std::optional<ModelFiles> files;
  std::optional<Child> child;
};

/// Through the compile cache. The compiler's notes go to the log.
std::shared_ptr<const runtime::Artifact> compile(const Graph &graph, const Region &region, const Settings &settings,
                                                 bool givesFinalOutputs, const OrtLogger *logger);

} // namespace pliant::provider
