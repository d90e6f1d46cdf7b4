#include "compiler/backend/Generator.h"

#include "compiler/support/Error.h"

namespace pliant {

constexpr std::array kGenerators{
#define PLIANT_GENERATOR(name, backend, ...) &backend::k##name,
#include "compiler/config/Generators.def"
};

const Generator &generatorOf(GeneratorId id) { return *kGenerators[static_cast<size_t>(id)]; }

bool canGenerate(GeneratorId id, mlir::func::FuncOp function) {
  return formOf(id).isForCpu() == (deviceOf(function) == Device::Cpu) && generatorOf(id).matches(function);
}

SmallVector<GeneratorId> generatorsFor(mlir::func::FuncOp function) {
  SmallVector<GeneratorId> found;
  for (size_t number = 0; number < kGenerators.size(); ++number)
    if (auto id = static_cast<GeneratorId>(number); canGenerate(id, function))
      found.push_back(id);
  if (found.empty())
    throw CompileError("no generator can compile @" + function.getName().str() + " for " +
                       printValue(deviceOf(function)));
  return found;
}

} // namespace pliant
