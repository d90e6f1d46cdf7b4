#include "compiler/import/TensorFile.h"

#include "compiler/import/Storage.h"
#include "compiler/interpret/Interpreter.h"

namespace pliant {

using namespace importer;

std::pair<std::string, NpyArray> readTensorProto(const std::filesystem::path &path) {
  Storage storage(path);
  TensorDef definition = parseTensor(storage.modelBytes(), path.string());
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<graph::GraphDialect>();
  Emitter emitter(mlir::UnknownLoc::get(&context), &context);
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(emitter.getLoc());
  emitter.setInsertionPointToEnd(module->getBody());
  try {
    Tensor tensor = storage.constant(emitter, definition);
    NpyArray array = evaluateConstant(encode(tensor).value()).toNpy();
    array.type = tensor.dataType();
    return {definition.name, std::move(array)};
  } catch (const CompileError &error) {
    throw CompileError(path.string() + ": " + error.what());
  }
}

} // namespace pliant
