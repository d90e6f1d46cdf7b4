// A plugin with a task and an extension. docs/extending.md shows it in use.
#include "examples/plugin/Plugin.h"

void pliant_register(pliant::Registry &registry) {
  registry.add(example::drawKernels(registry));
  registry.add(example::clipOutputs());
}
