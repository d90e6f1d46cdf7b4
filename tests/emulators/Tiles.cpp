// Once loaded, gives any x86 CPU the AMX instructions that kernels use, by catching their SIGILL. It aborts wherever
// Intel's manual has the CPU fault.
#include "tests/emulators/Operands.h"

#include <algorithm>
#include <atomic>

namespace {

constexpr size_t kTiles = 8, kRows = 16, kRowBytes = 64;
using Row = std::array<uint32_t, kRowBytes / 4>;

struct Configuration {
  uint8_t palette, startRow;
  std::array<uint8_t, 14> reserved;
  std::array<uint16_t, 16> rowBytes;
  std::array<uint8_t, 16> rows;
};

/// A thread starts as if other code had left it one small tile.
thread_local Configuration configuration{.palette = 1, .rowBytes = {4}, .rows = {1}};
thread_local std::array<std::array<Row, kRows>, kTiles> tiles;
std::atomic<int64_t> products;

void require(bool condition) {
  if (!condition)
    std::abort();
}

void configure(const void *record) {
  Configuration given;
  std::memcpy(&given, record, sizeof given);
  require(given.palette == 1 && given.startRow == 0 && given.reserved == decltype(given.reserved){});
  for (size_t tile = 0; tile < given.rows.size(); ++tile)
    require(given.rows[tile] <= (tile < kTiles ? kRows : 0) && given.rowBytes[tile] <= kRowBytes &&
            (given.rows[tile] == 0) == (given.rowBytes[tile] == 0));
  configuration = given;
  tiles = {};
}

unsigned valid(unsigned tile) {
  require(tile < kTiles && configuration.rows[tile] != 0 && configuration.rowBytes[tile] % 4 == 0);
  return tile;
}

uint32_t addBytes(uint32_t sum, const Row &left, const Row &right, size_t steps) {
  for (size_t step = 0; step < steps; ++step)
    for (unsigned shift = 0; shift < 32; shift += 8)
      sum += static_cast<uint8_t>(left[step] >> shift) * static_cast<int8_t>(right[step] >> shift);
  return sum;
}

/// The even and the odd products are summed apart, from 0.
uint32_t addHalves(uint32_t sum, const Row &left, const Row &right, size_t steps) {
  std::array<float, 2> parts = {};
  for (size_t step = 0; step < steps; ++step)
    for (const int half : {0, 1})
      parts[half] = flushed(std::fma(halfOf(left[step], half), halfOf(right[step], half), parts[half]));
  return std::bit_cast<uint32_t>(flushed(flushed(std::bit_cast<float>(sum)) + flushed(parts[0] + parts[1])));
}

void multiply(unsigned sums, unsigned left, unsigned right, decltype(addBytes) add) {
  const size_t steps = configuration.rows[right];
  require(sums != left && sums != right && left != right && configuration.rows[sums] == configuration.rows[left] &&
          configuration.rowBytes[sums] == configuration.rowBytes[right] && configuration.rowBytes[left] == 4 * steps);
  for (size_t column = 0; column < configuration.rowBytes[sums] / 4U; ++column) {
    Row words = {};
    std::ranges::transform(tiles[right], words.begin(), [&](const Row &row) { return row[column]; });
    for (size_t row = 0; row < configuration.rows[sums]; ++row)
      tiles[sums][row][column] = add(tiles[sums][row][column], tiles[left][row], words, steps);
  }
  ++products;
}

void emulate(int, siginfo_t *, void *context) {
  // Each is an opcode and then its prefix: none, 66, F3 or F2.
  enum : uint16_t {
    Configure = 0x490,
    ReadConfiguration = 0x491,
    Zero = 0x493,
    Store = 0x4B2,
    Load = 0x4B3,
    Halves = 0x5C2,
    Bytes = 0x5E1
  };
  greg_t *registers = static_cast<ucontext_t *>(context)->uc_mcontext.gregs;
  const auto *code = std::bit_cast<const uint8_t *>(registers[REG_RIP]), *next = code + 4;
  // A VEX prefix of three bytes, for map 0F38, with W and L clear.
  require(code[0] == 0xC4 && (code[1] & 0x9F) == 0x82 && (code[2] & 0x84) == 0);
  const unsigned first = *next >> 3 & 7, second = *next & 7, third = ~code[2] >> 3 & 15;
  const bool inMemory = *next >> 6 != 3;
  const Address address = inMemory ? addressOf(next, ~code[1] >> 5 & 3, 1, registers) : (++next, Address());
  switch (const unsigned instruction = code[3] << 4 | (code[2] & 3)) {
  case Configure:
    if (inMemory)
      configure(address.sum());
    else
      configuration = {};
    break;
  case ReadConfiguration:
    std::memcpy(address.sum(), &configuration, sizeof configuration);
    break;
  case Zero:
    tiles[valid(first)] = {};
    break;
  case Load:
    tiles[valid(first)] = {};
    for (int64_t row = 0; row < configuration.rows[first]; ++row)
      std::memcpy(&tiles[first][row], address.sum(row), configuration.rowBytes[first]);
    break;
  case Store:
    for (int64_t row = 0; row < configuration.rows[valid(first)]; ++row)
      std::memcpy(address.sum(row), &tiles[first][row], configuration.rowBytes[first]);
    break;
  case Halves:
  case Bytes:
    multiply(valid(first), valid(second), valid(third), instruction == Bytes ? addBytes : addHalves);
    break;
  default:
    std::abort();
  }
  registers[REG_RIP] = std::bit_cast<greg_t>(next);
}

[[gnu::constructor]] void start() { handleSignal(SIGILL, emulate); }

} // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int64_t count_products() { return products; }
/// Of the calling thread.
extern "C" [[gnu::visibility("default")]] int holds_tiles() { return configuration.palette; }
// NOLINTEND(readability-identifier-naming)
