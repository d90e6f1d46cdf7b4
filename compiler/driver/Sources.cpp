#include "compiler/driver/Sources.h"

#include "compiler/driver/Pipeline.h"
#include "compiler/ir/Graph.h"
#include "compiler/support/Error.h"
#include "runtime/format/ProtectedFiles.h"

#include <set>

namespace pliant {

namespace fs = std::filesystem;

static Paths filesReferredTo(const fs::path &source, const CompileOptions &options) try {
  Task task = registry().chooseTask(source, options);
  if (task.sideFiles)
    return task.sideFiles(source);
  std::unique_ptr<mlir::MLIRContext> context = makeContext();
  Task::Module module = task.read(*context, source, options);
  std::set<fs::path> files;
  module->walk([&](Operation *op) {
    op->getAttrDictionary().walk([&](graph::WeightAttr weight) { files.insert(weight.getFile().str()); });
  });
  return {files.begin(), files.end()};
} catch (const CompileError &) {
  return {};
}

void protectSources(const fs::path &source, const CompileOptions &options) {
  format::protectFile(source, "the source model");
  for (const Option &option : optionsOf(registry().providers()))
    for (const fs::path &file : option.files(options))
      format::protectFile(file, "the file of --" + option.flag);
  // A pipe can be read only once.
  if (std::error_code ignored; fs::is_regular_file(source, ignored))
    for (const fs::path &file : filesReferredTo(source, options))
      format::protectFile(file, "the model's weights");
}

} // namespace pliant
