// Changes what `cpuid` tells a process. Linux turns each one into a signal, and a handler answers it.
#pragma once

#include <array>
#include <asm/prctl.h>
#include <cpuid.h>
#include <csignal>
#include <cstring>
#include <sys/syscall.h>
#include <unistd.h>

/// EAX, EBX, ECX and EDX.
using CpuidWords = std::array<unsigned, 4>;

inline void handleSignal(int signal, void (*handler)(int, siginfo_t *, void *)) {
  struct sigaction action = {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO;
  sigaction(signal, &action, nullptr);
}

/// Where the CPU cannot trap the instruction, nothing changes.
template <void (*Edit)(unsigned leaf, unsigned subleaf, CpuidWords &)>
void fakeCpuid() {
  static constexpr auto allow = [](bool allowed) { syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed ? 1 : 0); };
  handleSignal(SIGSEGV, [](int signal, siginfo_t *info, void *context) {
    greg_t *registers = static_cast<ucontext_t *>(context)->uc_mcontext.gregs;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is the instruction pointer.
    if (info->si_code != SI_KERNEL || std::memcmp(reinterpret_cast<void *>(registers[REG_RIP]), "\x0f\xa2", 2) != 0) {
      std::signal(signal, SIG_DFL);
      return;
    }
    const auto leaf = static_cast<unsigned>(registers[REG_RAX]), subleaf = static_cast<unsigned>(registers[REG_RCX]);
    CpuidWords words = {};
    allow(true);
    __cpuid_count(leaf, subleaf, words[0], words[1], words[2], words[3]);
    allow(false);
    Edit(leaf, subleaf, words);
    for (size_t i = 0; const int name : {REG_RAX, REG_RBX, REG_RCX, REG_RDX})
      registers[name] = words[i++];
    registers[REG_RIP] += 2;
  });
  allow(false);
}
