#include "compiler/driver/Driver.h"
#include "compiler/support/Error.h"
#include "tools/pliant/Commands.h"

namespace pliant::tool {

void compileCommand(const ModelArguments &model, const std::filesystem::path &output) {
  if (output.empty() && model.compile.get<HostOptions>().exportDir.empty())
    throw UsageError("--output is required, unless there is an --export");
  if (model.namesArtifact())
    throw CompileError(model.path.string() + " is an artifact, not a source model");
  if (std::error_code ignored; std::filesystem::equivalent(model.path, output, ignored))
    throw UsageError("the output would replace the source model, " + model.path.string());
  compileFile(model.path, output, model.compile);
}

} // namespace pliant::tool
