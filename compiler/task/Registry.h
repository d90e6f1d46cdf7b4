// Where tasks and extensions are found by name, and where a plugin adds its own.
#pragma once

#include "compiler/task/Task.h"

namespace pliant {

/// Options and steps for tasks that know nothing of them.
struct Extension {
  /// `point` is "before-STAGE" or "after-STAGE". The step becomes the first or last of that stage, in every task that
  /// has it. Steps at one point keep the order in which they were added.
  struct Insertion {
    std::string point, name, summary;
    decltype(Step::run) run;
  };

  std::string name;
  std::vector<Provider> providers;
  std::vector<Insertion> steps;
};

/// Everything here throws a CompileError for a name that is unknown, or taken.
class Registry {
public:
  void add(Task task);
  void add(Extension extension);
  /// Opens a shared library, and lets its `pliant_register` add to this. A second call for one library does nothing.
  void loadPlugin(const std::filesystem::path &path);

  /// As it was added, to build another on.
  const Task &plainTask(llvm::StringRef name) const;
  /// With the options and steps of the extensions.
  Task task(llvm::StringRef name) const;
  std::vector<Task> tasks() const;
  /// Of the driver and of every task and extension, each once.
  const std::vector<Provider> &providers() const { return allProviders; }

  /// The task that the options name, or else the one for this source. It must have every option that is set.
  Task chooseTask(const std::filesystem::path &source, const CompileOptions &options) const;

private:
  void declare(llvm::ArrayRef<Provider> providers);

  std::vector<Task> plainTasks;
  std::vector<Extension> extensions;
  std::vector<Provider> allProviders;
  std::vector<void *> plugins;
};

} // namespace pliant

/// What a plugin defines.
extern "C" void pliant_register(pliant::Registry &registry);
