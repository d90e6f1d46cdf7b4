#include "compiler/import/Storage.h"

#include "compiler/import/Message.h"

#include "llvm/Support/MathExtras.h"
#include "llvm/Support/xxhash.h"

namespace pliant::importer {
namespace {

constexpr int64_t kMostBytesInTheIR = 1024;

int64_t bytesOf(const TensorDef &tensor, Type element, const std::string &owner) {
  int64_t bytes = graph::TensorType::get(element, {}).getElementBytes();
  for (int64_t size : tensor.shape)
    if (size < 0 || size > kAnySize.most || llvm::MulOverflow(bytes, size, bytes))
      refuse(owner, " has the impossible shape ", Shape(tensor.shape.begin(), tensor.shape.end()));
  return bytes;
}

} // namespace

Type elementTypeOf(mlir::MLIRContext *context, int64_t dataType, const std::string &owner) {
  std::string name = dataTypeName(dataType);
  mlir::Builder builder(context);
  if (name == "float")
    return builder.getF32Type();
  if (name == "double")
    return builder.getF64Type();
  if (name == "bool")
    return builder.getI1Type();
  for (unsigned width : {8, 16, 32, 64})
    for (Type integer : {builder.getIntegerType(width), builder.getIntegerType(width, /*isSigned=*/false)})
      if (name == formatElement(integer))
        return integer;
  refuse(owner, " has the element type ", name, ", which Pliant does not support");
}

Value denseConstant(GraphBuilder &builder, Type element, ArrayRef<int64_t> shape, StringRef bytes) {
  auto type = mlir::RankedTensorType::get(shape, element);
  if (!element.isInteger(1))
    return builder.constant(mlir::DenseElementsAttr::getFromRawBuffer(type, {bytes.data(), bytes.size()}));
  SmallVector<bool> truths(bytes.begin(), bytes.end());
  return builder.constant(mlir::DenseElementsAttr::get(type, ArrayRef(truths)));
}

StringRef Storage::map(const std::filesystem::path &file, const std::string &purpose) {
  std::unique_ptr<llvm::MemoryBuffer> &buffer = mapped[file];
  if (!buffer) {
    std::error_code error;
    if (!std::filesystem::is_regular_file(file, error))
      refuse("cannot read ", purpose, " from ", file.string(), ": ",
             error                                        ? error.message()
             : std::filesystem::is_directory(file, error) ? "it is a folder"
                                                          : "it is not a regular file");
    auto opened = llvm::MemoryBuffer::getFile(file.string(), /*IsText=*/false, /*RequiresNullTerminator=*/false);
    if (!opened)
      refuse("cannot read ", purpose, " from ", file.string(), ": ", opened.getError().message());
    buffer = std::move(*opened);
  }
  return buffer->getBuffer();
}

std::filesystem::path Storage::locate(const FileSpan &span, const std::string &owner) const {
  if (!span.location)
    return model;
  // The test is on the text alone: a download cache keeps its files behind symbolic links, and those must load.
  std::filesystem::path relative = std::filesystem::path(*span.location).lexically_normal();
  if (relative.empty() || StringRef(*span.location).contains('\0'))
    refuse(owner, " has external data without a valid location");
  if (relative.is_absolute() || *relative.begin() == "..")
    refuse(owner, " has its external data in '", *span.location, "', which is outside the model's folder");
  return model.parent_path() / relative;
}

Value Storage::constant(GraphBuilder &builder, const TensorDef &tensor) {
  std::string owner = tensor.name.empty() ? "its tensor" : "tensor '" + tensor.name + "'";
  Type element = elementTypeOf(builder.getContext(), tensor.dataType, owner);
  Shape shape(tensor.shape.begin(), tensor.shape.end());
  int64_t needed = bytesOf(tensor, element, owner);
  auto expectLength = [&](uint64_t length) {
    if (std::cmp_not_equal(length, needed))
      refuse(owner, " holds ", std::to_string(length), " bytes, but ", element, shape, " takes ", needed);
  };

  if (const auto *decoded = std::get_if<std::string>(&tensor.data)) {
    expectLength(decoded->size());
    return denseConstant(builder, element, tensor.shape, *decoded);
  }
  const auto &span = std::get<FileSpan>(tensor.data);
  expectLength(span.length.value_or(needed));
  std::filesystem::path file = locate(span, owner);
  StringRef whole = map(file, "the external data of " + owner), bytes = whole.substr(span.offset, needed);
  if (std::ssize(bytes) != needed)
    refuse(file.string(), " is too short: it has ", std::ssize(whole), " bytes, but ", owner, " needs ", needed,
           " from offset ", std::to_string(span.offset));
  if (needed <= kMostBytesInTheIR)
    return denseConstant(builder, element, tensor.shape, bytes);
  auto weight = graph::WeightAttr::get(builder.getContext(), builder.getStringAttr(file.string()), span.offset,
                                       llvm::xxh3_64bits(bytes));
  return builder.make<graph::ConstantOp>(element, shape, weight);
}

} // namespace pliant::importer
