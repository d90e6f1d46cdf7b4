#include "compiler/task/Task.h"

#include "compiler/ir/Attributes.h"
#include "compiler/support/Error.h"
#include "compiler/support/Spelling.h"

#include "mlir/IR/Verifier.h"

namespace pliant {

Texts Task::stages() const {
  Texts names{kImportStage.str()};
  for (const Step &step : steps)
    if (step.stage != names.back())
      names.push_back(step.stage);
  return names;
}

size_t Task::findStage(llvm::StringRef stage) const {
  Texts names = stages();
  auto found = llvm::find(names, stage);
  if (found == names.end())
    throw CompileError(noSuchName("stage", stage, names) + ", and the stages are " + llvm::join(names, ", "));
  return found - names.begin();
}

void Task::runStage(llvm::StringRef stage, mlir::ModuleOp module, const CompileOptions &options) const {
  for (const Step &step : steps)
    if (step.stage == stage) {
      step.run(module, options);
      if (failed(mlir::verify(module)))
        throw InternalError("the IR is invalid after " + step.name);
    }
  if (std::string why = whyIllegal ? whyIllegal(stage, module) : ""; !why.empty())
    throw InternalError("the stage '" + stage.str() + "' left illegal IR: " + why);
  module->setAttr(kStageAttr, mlir::StringAttr::get(module.getContext(), stage));
}

llvm::StringRef stageOf(mlir::ModuleOp module) {
  auto stage = module->getAttrOfType<mlir::StringAttr>(kStageAttr);
  return stage ? stage.getValue() : llvm::StringRef(kImportStage);
}

} // namespace pliant
