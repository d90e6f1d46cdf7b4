/* What the generated tables tell the rest of an export about its model. */
#ifndef PLIANT_TABLES_H
#define PLIANT_TABLES_H

#include "pliant_cpu.h"
#include "pliant_export.h"
#include "pliant_host.h"

#include <string.h>

typedef struct pliant_level {
  const char *target;
  pliant_host_program *program;
  unsigned allowed; /* A bit for each level that `max_cpu` allows if it names this one. */
  size_t feature_count;
  const pliant_cpu_probe *features;
} pliant_level;

typedef struct pliant_tables {
  size_t input_count, output_count, symbol_count, arena_count, weight_count, level_count;
  /* The program takes so many more inputs and sizes, for page tables. Only the runtime's states have those. */
  size_t unused_count;
  const pliant_export_port *inputs, *outputs;
  const uint64_t *weight_offsets;
  uint64_t weights_size, weights_checksum;
  const pliant_level *levels; /* Best first. */
} pliant_tables;

/* Continues a checksum, which starts at 0, over whole 8-byte words. Each step can be undone, so a change to any one
 * word shows. */
static inline uint64_t pliant_checksum(uint64_t sum, const void *data, size_t bytes) {
  for (size_t offset = 0; offset < bytes; offset += sizeof sum) {
    uint64_t word;
    memcpy(&word, (const char *)data + offset, sizeof word);
    sum = ((sum << 29 | sum >> 35) ^ word) * UINT64_C(0x9E3779B97F4A7C15);
  }
  return sum;
}

#endif
