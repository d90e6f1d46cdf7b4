#include "compiler/interpret/Storage.h"

#include "compiler/interpret/Movement.h"
#include "compiler/support/Error.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/xxhash.h"

#include <fstream>
#include <sys/mman.h>

namespace pliant {

int64_t Array::size() const { return interpreter::countElements(shape); }

std::span<const std::byte> Array::bytes() const {
  return {data.get(), static_cast<size_t>(size() * interpreter::elementBytes(element))};
}

mlir::DenseElementsAttr Array::toAttribute() const {
  auto type = mlir::RankedTensorType::get(shape, element);
  ArrayRef<char> raw(reinterpret_cast<const char *>(data.get()), bytes().size());
  if (element.isInteger(1))
    return mlir::DenseElementsAttr::get(type, ArrayRef<bool>(SmallVector<bool>(raw.begin(), raw.end())));
  return mlir::DenseElementsAttr::getFromRawBuffer(type, raw);
}

namespace interpreter {

int64_t elementBytes(Type element) { return (element.getIntOrFloatBitWidth() + 7) / 8; }

int64_t countElements(ArrayRef<int64_t> shape) {
  if (llvm::any_of(shape, [](int64_t size) { return size < 0; }))
    throw CompileError("a tensor has a negative size");
  int64_t count = llvm::is_contained(shape, 0) ? 0 : 1;
  for (int64_t size : shape)
    if (__builtin_mul_overflow(count, size, &count) || count > kAnySize.most)
      throw CompileError("a tensor has too many elements");
  return count;
}

Sizes rowMajorStrides(ArrayRef<int64_t> shape) {
  Sizes strides(shape.size(), countElements(shape) == 0 ? 0 : 1);
  for (int64_t axis = std::ssize(shape) - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

FreshArray::FreshArray(Type element, ArrayRef<int64_t> shape) : array{element, Sizes(shape), nullptr} {
  // Faulting in small pages takes longer than any of the copies that fill them.
  constexpr size_t hugePage = 2 << 20;
  size_t bytes = array.bytes().size();
  std::align_val_t alignment{bytes >= hugePage ? hugePage : alignof(std::max_align_t)};
  data = static_cast<std::byte *>(operator new(bytes, alignment));
  array.data = {data, [alignment](std::byte *memory) { operator delete(memory, alignment); }};
  if (bytes >= hugePage)
    madvise(data, bytes, MADV_HUGEPAGE);
}

Array fromAttribute(mlir::DenseElementsAttr attribute) {
  Type element = attribute.getElementType();
  Sizes shape(attribute.getType().getShape());
  if (element.isInteger(1)) { // The attribute packs these eight to a byte.
    FreshArray result(element, shape);
    llvm::transform(attribute.getValues<bool>(), result.data, [](bool bit) { return static_cast<std::byte>(bit); });
    return result.array;
  }
  FreshArray stored(element, attribute.isSplat() ? Sizes(shape.size(), 1) : shape);
  llvm::copy(std::as_bytes(std::span(attribute.getRawData().take_front(stored.array.bytes().size()))), stored.data);
  return broadcast(stored.array, shape);
}

Array readWeight(graph::WeightAttr weight, Type element, ArrayRef<int64_t> shape) {
  std::string path = weight.getFile().str();
  auto refuse = [&](const std::string &why) { return CompileError("cannot read weights from " + path + ": " + why); };
  uint64_t bytes = countElements(shape) * elementBytes(element), available = 0;
  if (std::error_code error = llvm::sys::fs::file_size(path, available))
    throw refuse(error.message());
  if (weight.getOffset() > available || bytes > available - weight.getOffset())
    throw refuse("the file is too short");

  // A mapping could change after it had been checked.
  FreshArray copy(element, shape);
  std::ifstream file(path, std::ios::binary);
  if (!file)
    throw refuse(std::generic_category().message(errno));
  file.seekg(static_cast<std::streamoff>(weight.getOffset()));
  file.read(reinterpret_cast<char *>(copy.data), static_cast<std::streamsize>(bytes));
  if (!file || llvm::xxh3_64bits({reinterpret_cast<const uint8_t *>(copy.data), bytes}) != weight.getHash())
    throw refuse("the file has changed since the model was imported");
  return copy.array;
}

} // namespace interpreter
} // namespace pliant
