/* The memory of an export's runs: from the heap, from the caller's workspace, or merely counted for a plan. */
#ifndef PLIANT_MEMORY_H
#define PLIANT_MEMORY_H

#include "pliant_host.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

/* No machine has more, and sums of a few such sizes cannot overflow. */
#define PLIANT_MOST_BYTES ((size_t)1 << 52)

typedef struct pliant_block {
  char *data;
  size_t size;
  size_t needed; /* The most of it that the latest run asked for. */
} pliant_block;

/* Blocks are handed out from the front of a workspace, and scratch lies at its back. */
typedef struct pliant_memory {
  enum { PLIANT_HEAP, PLIANT_WORKSPACE, PLIANT_COUNTED } source;
  pliant_block workspace;
  size_t front, back;
} pliant_memory;

static inline size_t pliant_round_up(size_t bytes, size_t multiple) {
  return (bytes + multiple - 1) / multiple * multiple;
}

/* Aligned, and on huge pages if it is large. It is empty if there is no memory. */
static inline pliant_block pliant_allocate(size_t bytes) {
  const size_t huge_page = 2 << 20, alignment = bytes >= huge_page ? huge_page : 128;
  const size_t size = pliant_round_up(bytes + (bytes == 0), alignment);
  char *data = bytes <= PLIANT_MOST_BYTES ? aligned_alloc(alignment, size) : NULL;
#ifdef MADV_HUGEPAGE
  if (data && alignment == huge_page)
    madvise(data, size, MADV_HUGEPAGE);
#endif
  return (pliant_block){data, data ? size : 0, 0};
}

static inline bool pliant_overlaps(pliant_block block, const void *data, size_t bytes) {
  return bytes != 0 && block.size != 0 && (uintptr_t)data < (uintptr_t)block.data + block.size &&
         (uintptr_t)block.data < (uintptr_t)data + bytes;
}

static inline bool pliant_fits(const pliant_memory *memory) {
  return memory->front + memory->back <=
         (memory->source == PLIANT_WORKSPACE ? memory->workspace.size : PLIANT_MOST_BYTES);
}

/* Makes the block at least this large, and keeps its first `kept` bytes. */
static inline bool pliant_reserve(pliant_memory *memory, pliant_block *block, size_t bytes, size_t kept) {
  if (bytes > block->needed)
    block->needed = bytes;
  if (block->data && bytes <= block->size)
    return true;
  if (bytes > PLIANT_MOST_BYTES)
    return false;
  pliant_block larger;
  if (memory->source == PLIANT_HEAP) {
    larger = pliant_allocate(bytes + kept);
  } else {
    /* What the block had is lost until the next run, so doubling keeps a long loop's needs linear. */
    const size_t start = memory->front;
    larger.size = pliant_round_up(bytes > 2 * block->size ? bytes : 2 * block->size, PLIANT_ALIGNMENT);
    memory->front += larger.size;
    if (!pliant_fits(memory))
      return false;
    larger.data = memory->source == PLIANT_WORKSPACE ? memory->workspace.data + start : (char *)memory;
  }
  if (!larger.data)
    return false;
  if (kept != 0 && memory->source != PLIANT_COUNTED)
    memcpy(larger.data, block->data, kept);
  if (memory->source == PLIANT_HEAP)
    free(block->data);
  block->data = larger.data;
  block->size = larger.size;
  return true;
}

/* To be called before each run. Frees the heap's blocks if they are large, and eight runs in a row have needed a
 * quarter of them or less. */
static inline void pliant_trim(pliant_block *blocks, size_t count, int *small_runs) {
  enum { ALWAYS_KEPT = 64 << 20, MOST_SMALL_RUNS = 8 };
  size_t held = 0, needed = 0;
  for (size_t i = 0; i < count; ++i) {
    held += blocks[i].size;
    needed += blocks[i].needed;
    blocks[i].needed = 0;
  }
  *small_runs = held > ALWAYS_KEPT && needed <= held / 4 ? *small_runs + 1 : 0;
  for (size_t i = 0; *small_runs >= MOST_SMALL_RUNS && i < count; ++i) {
    free(blocks[i].data);
    blocks[i] = (pliant_block){NULL, 0, 0};
  }
}

static inline bool pliant_reserve_scratch(pliant_memory *memory, pliant_block *block, size_t bytes) {
  if (memory->source == PLIANT_HEAP || bytes <= block->size)
    return pliant_reserve(memory, block, bytes, 0);
  memory->back = block->size = bytes;
  if (!pliant_fits(memory))
    return false;
  block->data =
      memory->source == PLIANT_WORKSPACE ? memory->workspace.data + (memory->workspace.size - bytes) : (char *)memory;
  return true;
}

#endif
