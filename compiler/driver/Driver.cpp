#include "compiler/driver/Driver.h"

#include "compiler/driver/Pipeline.h"
#include "compiler/host/Description.h"
#include "compiler/host/Executor.h"
#include "compiler/import/Import.h"
#include "compiler/ir/Kernels.h"
#include "compiler/kernel/Library.h"
#include "compiler/support/Error.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"

namespace pliant {
namespace {

namespace fs = std::filesystem;

mlir::OwningOpRef<mlir::ModuleOp> readSource(mlir::MLIRContext &context, const fs::path &path,
                                             const CompileOptions &options) {
  if (path.extension() != ".mlir") {
    auto module = importOnnx(context, path, options);
    if (failed(mlir::verify(module.get())))
      throw InternalError("the IR is invalid after import");
    return module;
  }
  if (!options.dims.empty() || !options.constants.empty() || !options.valueBounds.empty())
    throw CompileError("--dim, --constant and --value-bounds apply at import, and " + path.string() + " is past it");
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  mlir::ScopedDiagnosticHandler collect(&context, [&](mlir::Diagnostic &diagnostic) {
    stream << "\n" << diagnostic.getLocation() << ": " << diagnostic;
  });
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(path.string(), &context);
  if (!module)
    throw CompileError(path.string() + " is not valid IR:" + messages);
  return module;
}

void writeIr(mlir::ModuleOp module, const fs::path &path) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, mlir::OpPrintingFlags().enableDebugInfo().assumeVerified());
  format::AtomicFile file(path);
  file.write(text);
  file.commit();
}

Target targetOf(mlir::ModuleOp module, const CompileOptions &options) {
  auto name = module->getAttrOfType<mlir::StringAttr>(kTargetAttr);
  if (!name)
    throw CompileError("the IR is past configuration, but names no target");
  for (const std::string &asked : options.targets)
    if (findTarget(asked).name != name.getValue())
      throw CompileError("the IR was configured for " + name.str() + ", not for " + asked);
  return findTarget(name.getValue());
}

void writeArtifact(mlir::ModuleOp module, const fs::path &path, const CompileOptions &options) {
  Target target = targetOf(module, options);
  format::ArtifactWriter writer(path);
  auto library = std::make_unique<format::LibraryT>();
  library->target = target.name;
  library->features = target.features;
  mlir::OwningOpRef<mlir::ModuleOp> none = mlir::ModuleOp::create(module.getLoc());
  auto code = module.lookupSymbol<mlir::ModuleOp>(target.name);
  code = code ? code : none.get();
  for (mlir::func::FuncOp entry : code.getOps<mlir::func::FuncOp>())
    library->entries.push_back(entry.getName().str());
  std::string bytes = buildLibrary(code, target);
  library->code = std::make_unique<format::Blob>(writer.append(std::as_bytes(std::span(bytes))));

  format::ModelT model = translateToExecutor(module, library->entries, writer);
  for (auto &symbol : model.symbols)
    if (auto promised = options.dims.find(symbol->name); promised != options.dims.end())
      symbol->typical = promised->second.typical.value_or(-1);
  model.libraries.push_back(std::move(library));
  model.description = describeModel(module, target, options);
  writer.finish(model);
}

} // namespace

void compileFile(const fs::path &source, const fs::path &output, const CompileOptions &options) {
  SmallVector<StringRef> stages = stageNames();
  auto find = [&](StringRef stage) {
    const StringRef *found = llvm::find(stages, stage);
    if (found == stages.end())
      throw CompileError("there is no stage '" + stage.str() + "'; the stages are " + llvm::join(stages, ", "));
    return found - stages.begin();
  };
  auto last = find(options.stopAfter.empty() ? stages.back() : options.stopAfter);
  for (const std::string &target : options.targets)
    findTarget(target);

  mlir::DialectRegistry registry;
  registerDialects(registry);
  mlir::MLIRContext context(registry);
  context.loadAllAvailableDialects();
  mlir::OwningOpRef<mlir::ModuleOp> module = readSource(context, source, options);
  auto first = find(stageOf(module.get()));
  if (first > last)
    throw CompileError(source.string() + " is already past the stage '" + options.stopAfter + "'");

  for (auto stage = first; stage <= last; ++stage) {
    if (stage > first)
      runStage(stages[stage], module.get(), options);
    if (!options.dumpDir.empty()) {
      fs::create_directories(options.dumpDir);
      writeIr(module.get(), options.dumpDir / (std::to_string(stage) + "-" + stages[stage].str() + ".mlir"));
    }
  }
  if (options.stopAfter.empty())
    writeArtifact(module.get(), output, options);
  else
    writeIr(module.get(), output);
}

} // namespace pliant
