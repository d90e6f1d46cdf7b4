#include "runtime/core/Tensor.h"
#include "tests/unit/runtime/TestModel.h"

#include <new>

namespace {
thread_local size_t allocations = 0;
} // namespace

void *operator new(size_t size) {
  ++allocations;
  if (void *memory = std::malloc(size))
    return memory;
  throw std::bad_alloc();
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }

namespace pliant::test {
namespace {

using namespace runtime;

TEST(Memory, AWarmRunMakesNoContainers) {
  TestModel built;
  buildSixTimes(built);
  const measure::Model model = built.load({.threads = 2});
  const measure::Feed feed = {{"x", floats(std::vector<float>(50'000))}};
  measure::Request request(*model, feed);
  const void *firstOutput = pliant_tensor_data(request.run()[0]);
  const size_t before = allocations;
  const void *secondOutput = pliant_tensor_data(request.run()[0]);
  EXPECT_EQ(allocations, before);
  EXPECT_EQ(secondOutput, firstOutput);
}

TEST(Memory, TensorsAreAlignedAndHoldTheirShapeApartFromTheirData) {
  for (const size_t bytes : {0, 1, 100, 16 << 10, 3 << 20}) {
    for (const size_t rank : {0, 1, 5, 40}) {
      pliant_tensor *tensor = createTensor(PLIANT_TYPE_UINT8, rank, bytes);
      std::ranges::fill(tensor->shape, 7);
      std::memset(tensor->data.data(), 0xff, bytes);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor->data.data()) % 64, 0);
      EXPECT_EQ(std::ranges::count(tensor->shape, 7), rank);
      EXPECT_EQ(pliant_tensor_bytes(tensor), bytes);
      destroyTensor(tensor);
    }
  }
}

TEST(Memory, ReusesAFreedBlockOnlyForASimilarSize) {
  Block block = takeBlock(10 << 20);
  const std::byte *address = block.data();
  recycleBlock(std::move(block));
  EXPECT_NE(takeBlock(1 << 20).data(), address);
  EXPECT_NE(takeBlock(11 << 20).data(), address);
  EXPECT_EQ(takeBlock(9 << 20).data(), address);
}

TEST(Memory, ABlockThatWasInUseDuringADropIsNotKept) {
  Block block = takeBlock(112 << 20);
  dropRecycledBlocks();
  recycleBlock(std::move(block));
  EXPECT_EQ(takeBlock(64 << 20).size(), 64 << 20);
}

TEST(Memory, DropsTheOldestFreedBlocksBeyondItsBound) {
  // A block's size tells a recycled one from a fresh one.
  constexpr size_t kMegabyte = 1 << 20;
  for (int i = 0; i < 3; ++i)
    recycleBlock(Block(112 * kMegabyte));
  EXPECT_EQ(takeBlock(64 * kMegabyte).size(), 112 * kMegabyte);
  EXPECT_EQ(takeBlock(64 * kMegabyte).size(), 112 * kMegabyte);
  EXPECT_EQ(takeBlock(64 * kMegabyte).size(), 64 * kMegabyte);
}

} // namespace
} // namespace pliant::test
