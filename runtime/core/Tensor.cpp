#include "runtime/core/Tensor.h"

#include "runtime/format/KernelAbi.h"

#include <new>

namespace pliant::runtime {

pliant_tensor *createTensor(pliant_type type, size_t rank, size_t bytes) {
  // Below this, plain malloc is the fastest source, and much faster than aligned_alloc.
  constexpr size_t kLargeTensor = 16 << 10;
  const size_t header = sizeof(pliant_tensor) + rank * sizeof(int64_t);
  size_t space = format::kBufferAlignment + bytes;
  Block block = bytes >= kLargeTensor || kGuardsPages ? takeBlock(header + space) : Block();
  auto *start = block.data() ? block.data() : static_cast<std::byte *>(std::malloc(header + space));
  if (!start)
    throw std::bad_alloc();

  auto *shape = reinterpret_cast<int64_t *>(start + sizeof(pliant_tensor));
  void *data = start + header;
  std::align(format::kBufferAlignment, bytes, data, space);
  if (kGuardsPages)
    data = start + block.size() - bytes;
  return new (start) pliant_tensor{type, {shape, rank}, {static_cast<std::byte *>(data), bytes}, std::move(block)};
}

void destroyTensor(pliant_tensor *tensor) noexcept {
  if (!tensor)
    return;
  tensor->onDevice = {};
  if (tensor->block.data())
    recycleBlock(std::move(tensor->block));
  else
    std::free(tensor);
}

} // namespace pliant::runtime
