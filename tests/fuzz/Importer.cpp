// Any bytes give valid IR or a CompileError.
#include "compiler/import/Import.h"
#include "compiler/support/Error.h"
#include "tests/fuzz/InputFile.h"

#include "mlir/IR/Verifier.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  try {
    if (failed(mlir::verify(pliant::importOnnx(context, pliant::test::fileWith(data, size), {}).get())))
      std::abort();
  } catch (const pliant::CompileError &) {
    return 0;
  }
  return 0;
}
