// Arrays to and from the form in which files and the runtime hold them.
#include "compiler/interpret/Interpreter.h"
#include "compiler/support/Error.h"

namespace pliant {

Array Array::fromNpy(mlir::MLIRContext *context, NpyArray array) {
  auto file = std::make_shared<NpyArray>(std::move(array));
  const format::ElementTypeInfo &info = *format::findElementType(file->type);
  mlir::Builder builder(context);
  unsigned width = info.kind == 'b' ? 1 : 8 * info.size;
  Type element =
      info.kind == 'i' || info.kind == 'b' ? builder.getIntegerType(width) : builder.getIntegerType(width, false);
  if (info.kind == 'f' && width >= 32)
    element = width == 64 ? builder.getF64Type() : builder.getF32Type();
  return {element, {file->shape.begin(), file->shape.end()}, {file, file->data.data()}};
}

NpyArray Array::toNpy() const {
  const format::ElementTypeInfo *info = format::findElementType(formatElement(element));
  if (!info)
    throw CompileError("NumPy has no type " + formatElement(element));
  return {info->type, {shape.begin(), shape.end()}, {bytes().begin(), bytes().end()}};
}

} // namespace pliant
