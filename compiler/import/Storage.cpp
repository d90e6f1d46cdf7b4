#include "compiler/import/Storage.h"

#include "compiler/import/Message.h"
#include "runtime/format/ProtectedFiles.h"

#include "llvm/Support/MathExtras.h"
#include "llvm/Support/xxhash.h"

namespace pliant::importer {
namespace {

constexpr int64_t kMostBytesInTheIR = 1024;

int64_t elementsOf(const TensorDef &tensor, const std::string &owner) {
  int64_t elements = 1;
  for (int64_t size : tensor.shape)
    if (size < 0 || size > kAnySize.most || llvm::MulOverflow(elements, size, elements) || elements > kAnySize.most)
      refuse(owner, " has the impossible shape ", Shape(tensor.shape.begin(), tensor.shape.end()));
  return elements;
}

} // namespace

Value denseConstant(GraphBuilder &builder, Type element, ArrayRef<int64_t> shape, StringRef bytes) {
  auto type = mlir::RankedTensorType::get(shape, element);
  if (!element.isInteger(1))
    return builder.constant(mlir::DenseElementsAttr::getFromRawBuffer(type, {bytes.data(), bytes.size()}));
  SmallVector<bool> truths(bytes.begin(), bytes.end());
  return builder.constant(mlir::DenseElementsAttr::get(type, ArrayRef(truths)));
}

StringRef Storage::map(const std::filesystem::path &file, const std::string &purpose) {
  auto &[before, buffer] = mapped[file];
  if (!buffer) {
    std::error_code error;
    if (!std::filesystem::is_regular_file(file, error))
      refuse("cannot read ", purpose, " from ", file.string(), ": ",
             error                                        ? error.message()
             : std::filesystem::is_directory(file, error) ? "it is a folder"
                                                          : "it is not a regular file");
    format::protectFile(file, purpose);
    std::ignore = llvm::sys::fs::status(file.string(), before);
    auto opened = llvm::MemoryBuffer::getFile(file.string(), /*IsText=*/false, /*RequiresNullTerminator=*/false);
    if (!opened)
      refuse("cannot read ", purpose, " from ", file.string(), ": ", opened.getError().message());
    buffer = std::move(*opened);
  }
  return buffer->getBuffer();
}

void Storage::requireUnchanged() const {
  auto stampOf = [](const llvm::sys::fs::file_status &status) {
    return std::tuple(status.getUniqueID(), status.getSize(), status.getLastModificationTime());
  };
  for (const auto &[file, each] : mapped)
    if (llvm::sys::fs::file_status now;
        each.buffer && (llvm::sys::fs::status(file.string(), now) || stampOf(now) != stampOf(each.before)))
      refuse(file.string(), " changed while it was being read");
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

Tensor Storage::constant(Emitter &emitter, const TensorDef &tensor) {
  std::string owner = tensor.name.empty() ? "its tensor" : "tensor '" + tensor.name + "'";
  DataType type = dataTypeOf(tensor.dataType, owner);
  int64_t count = elementsOf(tensor, owner), bits = bitsOf(type);
  if (!tensor.sparse.empty())
    return densified(emitter, tensor).labelled(type);
  // Six-bit elements are packed in raw data, but not in a list of integers.
  if (bits >= 8 || (bits == 6 && !tensor.isRaw))
    return decode({emitter, stored(emitter, tensor, storageOf(emitter, type), tensor.shape, owner)}, type);
  Tensor bytes(emitter, stored(emitter, tensor, storageOf(emitter, type), (count * bits + 7) / 8, owner));
  return decode(unpackBits(bytes, bits, count).reshape(Shape(ArrayRef(tensor.shape))), type);
}

Tensor Storage::densified(Emitter &emitter, const TensorDef &tensor) {
  Tensor values = constant(emitter, tensor.sparse[0]).expectRank(1), places = constant(emitter, tensor.sparse[1]);
  Shape shape{ArrayRef(tensor.shape)};
  Tensor zeros = values.scalarLike(0).expand(places.rank() == 1 ? Shape{product(shape)} : shape);
  places = places.reshape({values.count(), zeros.rank()});
  auto columns = llvm::map_to_vector(llvm::seq(zeros.rank()), [&](int64_t axis) { return places.at(1, axis); });
  return zeros.scatter(columns, Axes(zeros.rank(), -1), values).reshape(shape);
}

Value Storage::stored(GraphBuilder &builder, const TensorDef &tensor, Type element, ArrayRef<int64_t> sizes,
                      const std::string &owner) {
  Shape shape(sizes);
  int64_t needed = graph::TensorType::get(element, shape).getBytes().constant().value();
  auto expectLength = [&](uint64_t length) {
    if (std::cmp_not_equal(length, needed))
      refuse(owner, " holds ", std::to_string(length), " bytes, but ", nameOf(dataTypeOf(tensor.dataType, owner)),
             Shape(ArrayRef(tensor.shape)), " takes ", needed);
  };

  if (const auto *decoded = std::get_if<std::string>(&tensor.data)) {
    expectLength(decoded->size());
    return denseConstant(builder, element, sizes, *decoded);
  }
  const auto &span = std::get<FileSpan>(tensor.data);
  expectLength(span.length.value_or(needed));
  std::filesystem::path file = locate(span, owner);
  StringRef whole = map(file, "the external data of " + owner), bytes = whole.substr(span.offset, needed);
  if (std::ssize(bytes) != needed)
    refuse(file.string(), " is too short: it has ", std::ssize(whole), " bytes, but ", owner, " needs ", needed,
           " from offset ", std::to_string(span.offset));
  if (needed <= kMostBytesInTheIR)
    return denseConstant(builder, element, sizes, bytes);
  auto weight = graph::WeightAttr::get(builder.getContext(), builder.getStringAttr(file.string()), span.offset,
                                       llvm::xxh3_64bits(bytes));
  return builder.make<graph::ConstantOp>(element, shape, weight);
}

} // namespace pliant::importer
