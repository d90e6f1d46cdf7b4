#include "compiler/driver/Driver.h"

#include "compiler/codegen/TemporaryFolder.h"
#include "compiler/driver/Cache.h"
#include "compiler/driver/Exporting.h"
#include "compiler/driver/Pipeline.h"
#include "compiler/driver/ProgressLine.h"
#include "compiler/quantize/Quantize.h"
#include "compiler/support/Error.h"
#include "compiler/support/Progress.h"
#include "runtime/format/AtomicFile.h"
#include "runtime/format/Container.h"
#include "runtime/format/ProtectedFiles.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

namespace pliant {
namespace {

namespace fs = std::filesystem;

void writeIr(mlir::ModuleOp module, const fs::path &path) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream, mlir::OpPrintingFlags().enableDebugInfo().assumeVerified());
  format::writeFile(path, text);
}

void runTask(const Task &task, const fs::path &source, const fs::path &output, CompileOptions options) {
  const auto debug = options.get<DebugOptions>();
  Texts stages = task.stages();
  size_t last = task.findStage(debug.stopAfter.empty() ? stages.back() : debug.stopAfter);
  // A misspelt target should not wait for the import.
  if (const Texts &targets = options.get<DeviceOptions>().targets; !targets.empty()) {
    findTargets(targets);
    findAccelerators(targets);
  }
  checkQuantizerOptions(options);
  auto &host = options.edit<HostOptions>();
  if (host.exportDir.empty() ? !host.exportName.empty() : !debug.stopAfter.empty())
    throw CompileError(host.exportDir.empty() ? "--export-name needs --export"
                                              : "--stop-after leaves nothing to export");
  if (!host.exportDir.empty() && host.exportName.empty())
    host.exportName = defaultExportName(source, host.exportDir);

  Progress::set("reading the model");
  std::jthread progress = showProgress();
  std::unique_ptr<mlir::MLIRContext> context = makeContext();
  Task::Module module = task.read(*context, source, options);
  size_t first = task.findStage(stageOf(module.get()));
  if (first > last)
    throw CompileError(source.string() + " is already past the stage '" + debug.stopAfter + "'");
  if (const auto &devices = options.get<DeviceOptions>();
      first > 0 && (!devices.pins.empty() || devices.offload != Engine::None) && stages[first] != "optimize")
    throw CompileError(source.string() + " has been planned already, so --place and --offload come too late");
  if (!options.get<TuningOptions>().file.empty() && first >= task.findStage("configure"))
    throw CompileError(source.string() + " has been configured already, so --tuning comes too late");
  if (!options.get<CalibrationOptions>().samples.empty() && first > 0 && stages[first] != "optimize")
    throw CompileError(source.string() + " has been planned already, so --calibrate comes too late");
  auto dumpOf = [&](size_t stage) { return debug.dumpDir / (std::to_string(stage) + "-" + stages[stage] + ".mlir"); };
  for (size_t stage = first; !debug.dumpDir.empty() && stage <= last; ++stage)
    format::refuseIfProtected(dumpOf(stage));
  for (size_t stage = first; stage <= last; ++stage) {
    Progress::set("stage '" + stages[stage] + "'");
    if (stage > first)
      task.runStage(stages[stage], module.get(), options);
    if (!debug.dumpDir.empty()) {
      fs::create_directories(debug.dumpDir);
      writeIr(module.get(), dumpOf(stage));
    }
  }
  if (debug.stopAfter.empty())
    task.write(task, module.get(), output, options);
  else
    writeIr(module.get(), output);
  progress = {};
  if (auto notes = module.get()->getAttrOfType<mlir::StringAttr>(kTuningNotesAttr))
    llvm::errs() << notes.getValue();
  if (auto quantization = module.get()->getAttrOfType<mlir::DictionaryAttr>(kQuantizationAttr);
      quantization && !options.get<CalibrationOptions>().samples.empty())
    llvm::errs() << "note: " << quantization.getAs<mlir::StringAttr>("summary").getValue() << "\n";
}

/// Calls `use` with the bytes and the model of a file that has passed the container's checks. It is mapped, as nothing
/// changes an entry of the cache.
void readArtifact(const fs::path &path, auto use) {
  auto file = llvm::MemoryBuffer::getFile(path.string(), /*IsText=*/false, /*RequiresNullTerminator=*/false);
  if (!file)
    throw std::system_error(file.getError(), "cannot read " + path.string());
  auto bytes = std::as_bytes(std::span((*file)->getBufferStart(), (*file)->getBufferSize()));
  use(bytes, format::readContainer(bytes, path));
}

void copyArtifact(const fs::path &from, const fs::path &to, bool mayLink) {
  readArtifact(from, [&](std::span<const std::byte> bytes, const format::Model &) {
    if (mayLink && !llvm::sys::fs::create_hard_link(from.string(), to.string()))
      return;
    format::writeFile(to, {reinterpret_cast<const char *>(bytes.data()), bytes.size()});
  });
}

void repeatNotes(const fs::path &artifact) {
  readArtifact(artifact, [](std::span<const std::byte>, const format::Model &model) {
    llvm::json::Value description = llvm::cantFail(llvm::json::parse(model.description()->string_view()));
    llvm::errs() << description.getAsObject()->getString("tuning_notes").value_or("");
    if (const llvm::json::Object *quantization = description.getAsObject()->getObject("quantization");
        quantization && quantization->getInteger("samples") > 0)
      llvm::errs() << "note: " << quantization->getString("summary").value_or("") << "\n";
  });
}

/// As useCache. An artifact from the cache comes with the notes that compiling it gave.
bool throughCache(const fs::path &folder, const CompileJob &job, llvm::function_ref<void(const fs::path &)> use) {
  bool isFresh = false;
  auto compile = [&](const fs::path &to) {
    runTask(job.task, job.source, to, job.options);
    isFresh = true;
  };
  return useCache(folder, job, compile, [&](const fs::path &artifact) {
    use(artifact);
    if (!isFresh &&
        (!job.options.get<TuningOptions>().file.empty() || !job.options.get<CalibrationOptions>().samples.empty()))
      repeatNotes(artifact);
  });
}

} // namespace

void compileFile(const fs::path &source, const fs::path &output, const CompileOptions &options, bool mayLink) {
  Task task = registry().chooseTask(source, options);
  auto copy = [&](const fs::path &from) { copyArtifact(from, output, mayLink); };
  if (!throughCache(options.get<DriverOptions>().cacheDir, {task, source, options}, copy))
    runTask(task, source, output, options);
}

void withArtifact(const fs::path &source, const CompileOptions &options,
                  const std::function<void(const fs::path &)> &use) {
  Task task = registry().chooseTask(source, options);
  if (!task.writesArtifact)
    throw CompileError("the task '" + task.name + "' makes no artifact, so it is only for 'pliant compile'");
  const fs::path &named = options.get<DriverOptions>().cacheDir;
  if (throughCache(named.empty() ? defaultCacheFolder() : named, {task, source, options}, use))
    return;
  TemporaryFolder folder;
  runTask(task, source, folder.pathOf("model.pliant"), options);
  use(folder.pathOf("model.pliant"));
}

} // namespace pliant
