#include "compiler/driver/Pipeline.h"
#include "tools/pliant/Commands.h"

#include "llvm/ADT/StringExtras.h"

#include <cstdio>

namespace pliant::tool {

void tasksCommand() {
  for (const Task &task : registry().tasks()) {
    std::printf("%s: %s\n", task.name.c_str(), task.summary.c_str());
    for (const Provider &provider : task.providers) {
      auto flags = llvm::map_range(provider.options, [](const Option &option) { return "--" + option.flag; });
      std::printf("  %-16s %s\n", provider.title.c_str(), llvm::join(flags, " ").c_str());
    }
    for (const std::string &stage : task.stages()) {
      Texts names;
      for (const Step &step : task.steps)
        if (step.stage == stage)
          names.push_back(step.name);
      if (!names.empty())
        std::printf("  stage %-10s %s\n", stage.c_str(), llvm::join(names, ", ").c_str());
    }
  }
}

} // namespace pliant::tool
