// What CUDA's language has and C++ lacks. The threads of a block are coroutines, which take turns between barriers.
#pragma once

#include <math.h>
#include <ucontext.h>

// NOLINTBEGIN: these are NVIDIA's names.
#define __device__
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static thread_local
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
#define atomicExch(address, value) __atomic_exchange_n(address, value, __ATOMIC_RELAXED)

static thread_local struct {
  unsigned x;
} threadIdx, blockIdx;
// NOLINTEND

namespace mock {

inline constexpr int kMostThreads = 1024, kStackBytes = 64 << 10;

struct Block {
  ucontext_t scheduler, threads[kMostThreads];
  char stacks[kMostThreads][kStackBytes];
  void (*body)(void **);
  void **arguments;
  unsigned finished;
};

static thread_local Block *block;

inline void barrier() { swapcontext(&block->threads[threadIdx.x], &block->scheduler); }
#define __syncthreads mock::barrier // NOLINT

inline void runThread() {
  block->body(block->arguments);
  ++block->finished;
}

/// False if some threads of a block missed a barrier that others met.
inline bool runGrid(void (*body)(void **), void **arguments, unsigned blocks, unsigned threads, bool hasBarriers) {
  block = new Block;
  block->body = body;
  block->arguments = arguments;
  bool together = true;
  for (blockIdx.x = 0; blockIdx.x < blocks && together; ++blockIdx.x) {
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) {
      if (!hasBarriers) {
        body(arguments);
        continue;
      }
      ucontext_t &context = block->threads[threadIdx.x];
      getcontext(&context);
      context.uc_stack = {block->stacks[threadIdx.x], 0, kStackBytes};
      context.uc_link = &block->scheduler;
      makecontext(&context, runThread, 0);
    }
    // Blocks take their threads in opposite orders, so that a missing barrier shows whichever way the data flows.
    for (block->finished = 0; hasBarriers && block->finished == 0; together = block->finished % threads == 0)
      for (unsigned turn = 0; turn < threads; ++turn) {
        threadIdx.x = blockIdx.x % 2 ? turn : threads - 1 - turn;
        swapcontext(&block->scheduler, &block->threads[threadIdx.x]);
      }
  }
  delete block;
  return together;
}

} // namespace mock
