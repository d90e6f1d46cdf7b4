#include "compiler/interpret/Storage.h"

#include "compiler/interpret/Ops.h"
#include "compiler/support/Error.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/xxhash.h"

#include <fstream>
#include <mutex>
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

namespace interpreter {
namespace {

/// Memory for large arrays. Getting fresh pages takes longer than any of the copies that fill them, so they are huge
/// ones, and a few blocks are kept for the next weight, which is often of the same size.
class LargeBlocks {
public:
  static constexpr size_t kPage = 2 << 20;

  static std::shared_ptr<std::byte> take(size_t bytes) {
    bytes = llvm::alignTo(bytes, kPage);
    Block block = findSpare(bytes);
    if (!block.memory) {
      block.memory.reset(static_cast<std::byte *>(operator new(bytes, std::align_val_t{kPage})));
      madvise(block.memory.get(), bytes, MADV_HUGEPAGE);
    }
    return {block.memory.release(), [bytes](std::byte *memory) { keep({Memory(memory), bytes}); }};
  }

private:
  struct Free {
    void operator()(std::byte *memory) const { operator delete(memory, std::align_val_t{kPage}); }
  };
  using Memory = std::unique_ptr<std::byte, Free>;
  struct Block {
    Memory memory;
    size_t bytes = 0;
  };

  static Block findSpare(size_t bytes) {
    std::scoped_lock lock(mutex);
    auto found = std::ranges::find(spare, bytes, &Block::bytes);
    if (found == spare.end())
      return {};
    Block block = std::move(*found);
    spare.erase(found);
    return block;
  }

  static void keep(Block block) {
    constexpr size_t kMostSpare = 64 << 20;
    std::scoped_lock lock(mutex);
    spare.push_back(std::move(block));
    while (llvm::sum_of(llvm::map_range(spare, std::mem_fn(&Block::bytes))) > kMostSpare)
      spare.erase(spare.begin());
  }

  static inline std::mutex mutex;
  static inline std::vector<Block> spare; ///< Oldest first.
};

} // namespace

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
  size_t bytes = array.bytes().size();
  std::shared_ptr<std::byte> memory =
      bytes >= LargeBlocks::kPage
          ? LargeBlocks::take(bytes)
          : std::shared_ptr<std::byte>(new std::byte[bytes], std::default_delete<std::byte[]>());
  data = memory.get();
  array.data = std::move(memory);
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
