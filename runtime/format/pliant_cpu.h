/* How Pliant's runtime and exports ask whether this CPU has a feature. It is both C and C++. */
#ifndef PLIANT_CPU_H
#define PLIANT_CPU_H

#include <stdbool.h>

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

/* On x86-64: a `bit` of the `word` (0 for EAX to 3 for EDX) that CPUID gives for a `leaf` and a `subleaf`, and the bits
 * of XCR0 by which the operating system says that it saves the feature's registers. On AArch64: a `bit` of the entry
 * `leaf` of the auxiliary vector. */
typedef struct pliant_cpu_probe {
  unsigned leaf, bit, subleaf, word, saved;
} pliant_cpu_probe;

static inline bool pliant_cpu_has(pliant_cpu_probe probe) {
#ifdef __x86_64__
  unsigned words[4] = {0}, saved = 0;
  if (probe.saved != 0 && __get_cpuid(1, words, words + 1, words + 2, words + 3) && (words[2] & bit_OSXSAVE) != 0)
    __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
  return (saved & probe.saved) == probe.saved &&
         __get_cpuid_count(probe.leaf, probe.subleaf, words, words + 1, words + 2, words + 3) &&
         (words[probe.word] >> probe.bit & 1) != 0;
#else
  return (getauxval(probe.leaf) >> probe.bit & 1) != 0;
#endif
}

#endif
