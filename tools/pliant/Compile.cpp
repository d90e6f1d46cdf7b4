#include "compiler/driver/Driver.h"
#include "compiler/support/Error.h"
#include "runtime/format/ProtectedFiles.h"
#include "tools/pliant/Commands.h"

#include <iostream>

namespace pliant::tool {

void compileCommand(const ModelArguments &model, const std::filesystem::path &output, bool isForPython) {
  if (output.empty() && model.compile.get<HostOptions>().exportDir.empty())
    throw UsageError("--output is required, unless there is an --export");
  if (model.namesArtifact())
    throw CompileError(model.path.string() + " is an artifact, not a source model");
  model.protectFiles(output);
  compileFile(model.path, output, model.compile, /*mayLink=*/isForPython);
  if (isForPython)
    for (const auto &[file, role] : format::protectedFiles())
      std::cout << '\0' << file.string() << '\0';
}

} // namespace pliant::tool
