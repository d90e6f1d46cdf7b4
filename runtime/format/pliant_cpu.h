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
 * `leaf` of the auxiliary vector. Unless `permission` is 0, it is the bit of XCR0 for registers that a process may use
 * only after it has asked Linux for them. */
typedef struct pliant_cpu_probe {
  unsigned leaf, bit, subleaf, word, saved, permission;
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

/* For a feature that this CPU has: asks for any permission that it needs, which then holds for all the threads of the
 * process. Linux refuses if it is older than 5.16, or if some thread's signal stack is too small for the registers. */
static inline bool pliant_cpu_permits(pliant_cpu_probe probe) {
#ifdef __x86_64__
  /* arch_prctl(ARCH_REQ_XCOMP_PERM), for which strict C has no declaration and older headers have no name. */
  long result = 158;
  if (probe.permission == 0)
    return true;
  __asm__ volatile("syscall" : "+a"(result) : "D"(0x1023L), "S"((long)probe.permission) : "rcx", "r11", "memory");
  return result == 0;
#else
  return probe.permission == 0;
#endif
}

#endif
