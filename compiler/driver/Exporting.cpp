#include "compiler/driver/Exporting.h"

#include "compiler/backend/cpu/Objects.h"
#include "compiler/codegen/Link.h"
#include "compiler/export/Export.h"
#include "compiler/host/EmitC.h"
#include "compiler/host/Llvm.h"
#include "compiler/interpret/Interpreter.h"
#include "compiler/support/CText.h"
#include "compiler/support/Error.h"

namespace pliant {

/// So that every file's name fits a file system.
constexpr size_t kLongestName = 100;

std::string defaultExportName(const std::filesystem::path &source, const std::filesystem::path &folder) {
  std::filesystem::path named = (std::filesystem::absolute(folder) / "").lexically_normal().parent_path().filename();
  std::string name = cWord((source.stem() == "model" ? named : source.stem()).string());
  return (name.empty() || !llvm::isAlpha(name[0]) ? "model_" + name : name).substr(0, kLongestName);
}

void writeExport(const HostInterface &interface, const HostOptions &options) {
  if (!interface.deviceKernels.empty() || !interface.engines.empty())
    throw CompileError("an export runs on the CPU alone, so it cannot have accelerators or engines");
  const std::string &given = options.exportName;
  if (given.empty() || given != cWord(given) || !llvm::isAlpha(given[0]) || given.size() > kLongestName)
    throw CompileError("--export-name '" + given + "' must be a letter and then up to " +
                       std::to_string(kLongestName - 1) + " letters, digits and underscores");
  // The suffix keeps a model called "timer" or "features" apart from the C library's names.
  std::string name = given + "_pliant";
  auto targets = llvm::map_to_vector(targetsOf(interface.module), [](StringRef each) { return findTarget(each); });
  if (targets.front().triple != targets.back().triple)
    throw CompileError("an export is for one architecture, so " + targets.front().name + " and " + targets.back().name +
                       " need one each");

  Export folder(options.exportDir, name);
  folder.addFile(kHostHeaderName, hostHeader());
  NativeNeeds needs;
  for (const Target &target : targets) {
    NativeNames names{name, target.name};
    bool isObject = options.target == HostTarget::Llvm;
    LoweredHost lowered = isObject ? lowerToLlvm(interface, names) : lowerToEmitC(interface, names);
    needs = lowered.needs;
    folder.addFile(names.program() + (isObject ? "_host.o" : "_host.c"),
                   isObject ? compileHostObject(*lowered.module, target) : translateToC(*lowered.module));
    auto kernels = compileKernels(interface.module, target, [&](StringRef entry) { return names.kernel(entry); });
    folder.addFile(names.program() + "_kernels.o", link(kernels, target, Linked::Object));
    folder.addLevel(target, names.program());
  }
  for (Value weight : interface.weights)
    folder.addWeight(evaluateConstant(weight).bytes());
  folder.finish(interface.describePorts(), needs.arenas.size());
}

} // namespace pliant
