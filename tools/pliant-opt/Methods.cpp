#include "tools/pliant-opt/Methods.h"

#include "compiler/analysis/Signature.h"
#include "compiler/backend/cpu/feed/Method.h"
#include "compiler/backend/cpu/generators/Generators.h"

#include "llvm/Support/FormatVariadic.h"

namespace pliant {

void listMethods(mlir::ModuleOp module, const CompileOptions &) {
  for (const cpu::Dot *dot : cpu::allDots())
    llvm::outs() << "dot " << dot->name << "\n";
  for (mlir::func::FuncOp function : outlinedFunctions(module)) {
    if (!canGenerate(GeneratorId::Contraction, function))
      continue;
    cpu::StoredProduct product(cpu::findProduct(function));
    for (StringRef name : targetsOf(module)) {
      Target target = findTarget(name);
      for (const cpu::Method &method : cpu::methodsFor(product, target, cpu::lanesOf(product.sum, target)))
        llvm::outs() << llvm::formatv("method {0}; {1}; {2}; {3}; {4}\n", signatureOf(function), name,
                                      wordFor(method.packing), wordFor(method.staging), method.dot->name);
    }
  }
}

} // namespace pliant
