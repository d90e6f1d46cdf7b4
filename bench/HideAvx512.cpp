// Once loaded, makes a process believe that its CPU has no AVX-512. MLAS, inside OpenVINO, ignores every other cap.
// Linux turns each `cpuid` into a signal, and the handler answers it. Where the CPU cannot do that, nothing changes.
#include <asm/prctl.h>
#include <cpuid.h>
#include <csignal>
#include <cstring>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

void allowCpuid(bool allowed) { syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed ? 1 : 0); }

void answerCpuid(int signal, siginfo_t *info, void *context) {
  greg_t *registers = static_cast<ucontext_t *>(context)->uc_mcontext.gregs;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is the instruction pointer.
  if (info->si_code != SI_KERNEL || std::memcmp(reinterpret_cast<void *>(registers[REG_RIP]), "\x0f\xa2", 2) != 0) {
    std::signal(signal, SIG_DFL);
    return;
  }
  const auto leaf = static_cast<unsigned>(registers[REG_RAX]), subleaf = static_cast<unsigned>(registers[REG_RCX]);
  unsigned a = 0, b = 0, c = 0, d = 0;
  allowCpuid(true);
  __cpuid_count(leaf, subleaf, a, b, c, d);
  allowCpuid(false);
  if (leaf == 7 && subleaf == 0)
    b &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
  registers[REG_RAX] = a;
  registers[REG_RBX] = b;
  registers[REG_RCX] = c;
  registers[REG_RDX] = d;
  registers[REG_RIP] += 2;
}

[[gnu::constructor]] void start() {
  struct sigaction action = {};
  action.sa_sigaction = answerCpuid;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, nullptr);
  allowCpuid(false);
}

} // namespace
