#include "compiler/driver/Plugins.h"

#include "compiler/driver/Pipeline.h"

namespace pliant {

void loadPlugins(std::span<char *const> arguments) {
  for (size_t i = 0; i < arguments.size() && llvm::StringRef(arguments[i]) != "--"; ++i) {
    llvm::StringRef word = arguments[i];
    if (word == "--plugin" && i + 1 < arguments.size())
      registry().loadPlugin(arguments[++i]);
    else if (word.consume_front("--plugin="))
      registry().loadPlugin(word.str());
  }
}

const std::vector<Provider> &allProviders() { return registry().providers(); }

} // namespace pliant
