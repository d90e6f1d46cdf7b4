// Once loaded, makes a process believe that its CPU has no AVX-512. MLAS, inside OpenVINO, ignores every other cap.
#include "bench/FakeCpuid.h"

namespace {

void hide(unsigned leaf, unsigned subleaf, CpuidWords &words) {
  if (leaf == 7 && subleaf == 0)
    words[1] &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
}

[[gnu::constructor]] void start() { fakeCpuid<hide>(); }

} // namespace
