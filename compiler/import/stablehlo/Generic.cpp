#include "compiler/import/stablehlo/Generic.h"

#include "compiler/codegen/TemporaryFolder.h"
#include "compiler/import/stablehlo/Op.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/Program.h"

#include <sys/auxv.h>

namespace pliant::importer::hlo {
namespace {

namespace fs = std::filesystem;

/// Null if it cannot be parsed, with the reason in `fault`.
mlir::OwningOpRef<mlir::ModuleOp> parse(mlir::MLIRContext &context, const fs::path &path, std::string &fault) {
  mlir::ScopedDiagnosticHandler collect(&context, [&](mlir::Diagnostic &diagnostic) {
    llvm::raw_string_ostream(fault) << "\n" << diagnostic.getLocation() << ": " << diagnostic;
  });
  // Verifying the module would look for callees inside the unregistered operations, which might be symbol tables.
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(path.string(), {&context, /*verifyAfterParse=*/false});
  bool isValid = module && (*module)->getNumRegions() == 1 && module->getBodyRegion().hasOneBlock() &&
                 llvm::all_of(*module->getBody(), [](Operation &op) { return succeeded(mlir::verify(&op)); });
  return isValid ? std::move(module) : nullptr;
}

/// The one that started this program, or that of the environment from which it was started.
std::string findPython() {
  if (const char *named = std::getenv("PLIANT_PYTHON"))
    return named;
  fs::path beside = fs::path(std::bit_cast<const char *>(getauxval(AT_EXECFN))).replace_filename("python3");
  auto found = fs::exists(beside) ? beside.string() : llvm::sys::findProgramByName("python3");
  if (!found)
    refuse("reading this form of StableHLO needs a Python with pliant and jax; name one in PLIANT_PYTHON");
  return *found;
}

bool lacksChlo(mlir::ModuleOp module) {
  auto look = [](Operation *op) {
    return op->getName().getDialectNamespace() == "chlo" && !findRule(op) ? mlir::WalkResult::interrupt()
                                                                          : mlir::WalkResult::advance();
  };
  return module.walk(look).wasInterrupted();
}

} // namespace

mlir::OwningOpRef<mlir::ModuleOp> readGeneric(mlir::MLIRContext &context, const fs::path &path, StringRef bytes) {
  context.allowUnregisteredDialects();
  std::string fault;
  mlir::OwningOpRef<mlir::ModuleOp> module = bytes.starts_with("ML\xefR") ? nullptr : parse(context, path, fault);
  if (module && !lacksChlo(*module))
    return module;

  TemporaryFolder folder;
  std::string generic = folder.pathOf("generic.mlir");
  // With -P, no module in the working directory stands in for an installed one.
  if (auto failure = folder.run({findPython(), "-P", "-m", "pliant._stablehlo", fs::absolute(path).string(), generic}))
    refuse("cannot read ", path.string(), " as StableHLO: ", *failure);
  fault.clear();
  module = parse(context, generic, fault);
  if (!module)
    refuse("cannot read the generic form of ", path.string(), ":", fault);
  return module;
}

} // namespace pliant::importer::hlo
