// Intel's AMX. It has eight tile registers of 16 rows of 64 bytes, and adds the product of two of them to a third.
// Sixteen steps of a panel are a right operand as they lie, so it reads the same weights as every other instruction.
//
// Tiles 0 to 3 hold sums, 4 and 5 rows, and 6 and 7 columns. They live only within one call of `addMatrices`, in whose
// short loop no checkpoint falls. Between two calls a checkpoint may run the user's code, which may configure the tiles
// in its own way, so each call looks at the configuration first.
#include "compiler/backend/cpu/dot/Assembly.h"
#include "compiler/backend/cpu/dot/Tile.h"
#include "compiler/support/Error.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace pliant::cpu {
namespace {

constexpr int64_t kSide = 16, kWordBytes = 4, kFirstOfRows = 4, kFirstOfColumns = 6;
static_assert(kSide == kPanel);

std::string tmm(int64_t number) { return "%tmm" + std::to_string(number); }

void execute(Emitter &emit, StringRef instruction, ArrayRef<std::string> tiles = {}) {
  Assembly code(emit.b);
  code.add(instruction, tiles);
  code.finish();
}

/// The rows of the tile lie `pitch` words apart in memory.
void move(Emitter &emit, int64_t tile, const Buffer &start, Dim pitch, bool isStore = false) {
  Assembly code(emit.b);
  std::string base = code.input(start.pointer);
  std::string place = "(" + base + "," + code.input(emit.evaluate(pitch * kWordBytes)) + ")";
  if (isStore)
    code.add("tilestored", {tmm(tile), place});
  else
    code.add("tileloadd", {place, tmm(tile)});
  code.finish();
}

void configure(Kernel &kernel) {
  Emitter &emit = kernel.emit;
  // Byte 0 is the palette. From byte 16 on, each tile has 16 bits for its width, and from byte 48 on, 8 for its height.
  constexpr int32_t kWidths = 0x00400040, kHeights = 0x10101010;
  constexpr std::array<int32_t, kSide> kWords{1, 0, 0, 0, kWidths,  kWidths,  kWidths, kWidths,
                                              0, 0, 0, 0, kHeights, kHeights, 0,       0};
  Value wanted = mlir::arith::ConstantOp::create(emit.b, emit.b.getI32VectorAttr(kWords));
  Buffer record = kernel.allocate(emit.b.getI32Type(), kSide);
  auto withRecord = [&](StringRef instruction) {
    Assembly code(emit.b);
    code.add(instruction, {"(" + code.input(record.pointer) + ")"});
    code.finish();
  };
  withRecord("sttilecfg");
  Value differs = unequal({&emit.b, emit.loadVector(record, 0)}, formula::Lanes{&emit.b, wanted}).value;
  emit.when(mlir::vector::ReductionOp::create(emit.b, mlir::vector::CombiningKind::OR, differs), [&] {
    emit.storeVector(record, 0, wanted);
    withRecord("ldtilecfg");
  });
}

void addMatrices(Kernel &kernel, const Matrices &work) {
  Emitter &emit = kernel.emit;
  int64_t tileRows = kernel.config.registerTile[0], panels = std::ssize(work.panels), sumPitch = panels * kSide;
  if ((tileRows != kSide && tileRows != 2 * kSide) || panels > 2)
    throw CompileError("illegal compilation_info: AMX needs a register_tile of 16 or 32 rows, and 1 or 2 vectors");
  StringRef multiply = work.sums.element.isFloat() ? "tdpbf16ps" : "tdpbusd";
  auto withTiles = [&](int64_t high) {
    auto forSums = [&](llvm::function_ref<void(int64_t, const Buffer &)> visit) {
      for (int64_t i = 0; i < high; ++i)
        for (int64_t j = 0; j < panels; ++j)
          visit(2 * i + j, emit.at(work.sums, (i * sumPitch + j) * kSide));
    };
    emit.when(
        emit.isNonNegative(-work.pass),
        [&] { forSums([&](int64_t tile, const Buffer &) { execute(emit, "tilezero", {tmm(tile)}); }); },
        [&] { forSums([&](int64_t tile, const Buffer &place) { move(emit, tile, place, sumPitch); }); });
    emit.loop(0, floorDiv(work.steps, kSide), ceilDiv(work.mostSteps, kSide), [&](Dim trip) {
      // Each load comes just before its first use, so that it overlaps with the product before.
      for (int64_t i = 0; i < high; ++i) {
        move(emit, kFirstOfRows + i, emit.at(work.rows, (i * work.rowPitch + trip) * kSide), work.rowPitch);
        for (int64_t j = 0; j < panels; ++j) {
          if (i == 0)
            move(emit, kFirstOfColumns + j, emit.at(work.panels[j], trip * kSide * kPanel), kPanel);
          execute(emit, multiply, {tmm(kFirstOfColumns + j), tmm(kFirstOfRows + i), tmm(2 * i + j)});
        }
      }
    });
    forSums([&](int64_t tile, const Buffer &place) { move(emit, tile, place, sumPitch, /*isStore=*/true); });
  };
  configure(kernel);
  if (tileRows == kSide)
    return withTiles(1);
  emit.when(emit.isNonNegative(kSide - work.rowCount), [&] { withTiles(1); }, [&] { withTiles(2); });
}

/// Tiles in use make each switch of threads save 8 KiB more, and keep the core from its deepest sleep. A kernel
/// that is cancelled leaves them so until the next one ends.
void release(Kernel &kernel) { execute(kernel.emit, "tilerelease"); }

constexpr MatrixUnit kTiles{kSide, addMatrices, release};

constexpr Dot onTiles(StringRef name, StringRef feature, Format left, Format right) {
  return {.name = name,
          .availability = {feature, {kSide, kSide}},
          .left = left,
          .right = right,
          .add = nullptr,
          .time = 1,
          .unit = &kTiles};
}

} // namespace

extern const Dot kAmxBytes = onTiles("amx_int8", "amx-int8", Format::U8, Format::I8);
extern const Dot kAmxHalves = onTiles("amx_bf16", "amx-bf16", Format::BF16, Format::BF16);

} // namespace pliant::cpu
