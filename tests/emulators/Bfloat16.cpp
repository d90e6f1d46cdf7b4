// Once loaded, gives a CPU with AVX-512 the two bfloat16 instructions that kernels use, by catching their SIGILL.
#include "tests/emulators/Operands.h"

namespace {

using Vector = std::array<uint32_t, 16>;

/// A vector register lies in up to three parts of the XSAVE area, each of which counts as zeros unless its bit is set.
void access(std::byte *area, unsigned number, Vector &value, bool writes) {
  struct Part {
    int bit, offset, bytesEach, first;
  };
  constexpr std::array kParts = {Part{1, 160, 16, 0}, Part{2, 576, 16, 4}, Part{6, 1152, 32, 8}, Part{7, 1664, 64, 0}};
  auto &present = *reinterpret_cast<uint64_t *>(area + 512);
  for (const Part &part : kParts) {
    if ((part.bit == 7) != (number >= 16))
      continue;
    if ((present >> part.bit & 1) == 0)
      std::memset(area + part.offset, 0, size_t{16} * part.bytesEach);
    present |= uint64_t{1} << part.bit;
    void *saved = area + part.offset + size_t{number} % 16 * part.bytesEach, *own = &value[part.first];
    std::memcpy(writes ? saved : own, writes ? own : saved, part.bytesEach);
  }
}

uint16_t rounded(uint32_t bits) {
  const float x = flushed(std::bit_cast<float>(bits));
  bits = std::bit_cast<uint32_t>(x);
  return std::isnan(x) ? bits >> 16 | 0x40 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

void emulate(int, siginfo_t *, void *context) {
  constexpr uint8_t kEvex = 0x62, kDot = 0x52, kConvert = 0x72;
  mcontext_t &machine = static_cast<ucontext_t *>(context)->uc_mcontext;
  auto *area = reinterpret_cast<std::byte *>(machine.fpregs);
  const auto *code = std::bit_cast<const uint8_t *>(machine.gregs[REG_RIP]), *next = code + 5;
  // Map 0F38, prefix F3, and no mask.
  if (code[0] != kEvex || (code[1] & 7) != 2 || (code[2] & 0x83) != 2 || (code[3] & 7) != 0 ||
      (code[4] != kDot && code[4] != kConvert))
    std::abort();
  const unsigned high = ~code[1] & 0xFF, lanes = 4 << (code[3] >> 5 & 3), extension = high >> 5 & 3;
  const unsigned target = (*next >> 3 & 7) | (high >> 7) << 3 | (high & 16);
  Vector left = {}, right = {}, sums = {}, result = {};
  access(area, (~code[2] >> 3 & 15) | (~code[3] & 8) << 1, left, false);
  access(area, target, sums, false);
  if (*next >> 6 == 3)
    access(area, (*next++ & 7) | extension << 3, right, false);
  else if ((code[3] & 16) != 0)
    right.fill(*static_cast<const uint32_t *>(addressOf(next, extension, 4, machine.gregs).sum()));
  else
    std::memcpy(right.data(), addressOf(next, extension, int64_t{4} * lanes, machine.gregs).sum(), size_t{4} * lanes);

  for (unsigned lane = 0; lane < lanes; ++lane) {
    auto sum = std::bit_cast<float>(sums[lane]);
    for (const int half : {1, 0})
      sum = flushed(std::fma(halfOf(left[lane], half), halfOf(right[lane], half), flushed(sum)));
    if (code[4] == kDot)
      result[lane] = std::bit_cast<uint32_t>(sum);
    else
      result[lane / 2] |= uint32_t{rounded(right[lane])} << lane % 2 * 16;
  }
  access(area, target, result, true);
  machine.gregs[REG_RIP] = std::bit_cast<greg_t>(next);
}

void claim(unsigned leaf, unsigned subleaf, CpuidWords &words) {
  if (leaf == 7 && subleaf == 1)
    words[0] |= bit_AVX512BF16;
}

[[gnu::constructor]] void start() {
  handleSignal(SIGILL, emulate);
  fakeCpuid<claim>();
}

} // namespace
