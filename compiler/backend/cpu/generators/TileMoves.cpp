#include "compiler/backend/cpu/generators/TileMoves.h"

#include "compiler/backend/cpu/dot/Tile.h"

namespace pliant::cpu {
namespace {

using llvm::divideCeilSigned;

/// For one step of a tile. Two multiply-adds or two loads start in a cycle, a multiply-add takes four, and L2 gives a
/// vector of a panel in two.
double cyclesOfStep(int64_t rows, int64_t vectors) {
  constexpr double kLoop = 0.5;
  return rows == 0
             ? 0
             : static_cast<double>(std::max<int64_t>({rows * vectors, rows + vectors, 4 * vectors, 8})) / 2 + kLoop;
}

double cyclesOf(TileShape tile, int64_t rows, int64_t vectors) {
  int64_t wholeTiles = rows / tile.rows;
  return static_cast<double>(divideCeilSigned(vectors, tile.vectors)) *
         (static_cast<double>(wholeTiles) * cyclesOfStep(tile.rows, tile.vectors) +
          cyclesOfStep(rows % tile.rows, tile.vectors));
}

} // namespace

void offerTiles(Moves &moves, int64_t rows, int64_t columns, const Target &target) {
  constexpr int64_t kMostRows = 14, kMostVectors = 12;
  const std::vector<int64_t> &present = moves.from.lowering.registerTile;
  int64_t allVectors = divideCeilSigned(columns, moves.from.translation.vectorWidth);
  if (rows == 0 || columns == 0)
    return;
  double before = cyclesOf({present[0], present[1]}, rows, allVectors);
  for (int64_t vectors = 1; vectors <= std::min(allVectors, kMostVectors); ++vectors) {
    // A single row loads its vectors as it multiplies them.
    int64_t most = std::clamp<int64_t>((target.vectorRegisters - 1 - vectors) / vectors, 1, kMostRows);
    for (int64_t limit : {most, std::min(most, rowsFor(vectors, target))}) {
      // Tiles of about the same height leave no short one at the end.
      int64_t height = divideCeilSigned(rows, divideCeilSigned(rows, std::max<int64_t>(limit, 1)));
      CompilationInfo to = moves.from;
      to.lowering.registerTile[0] = height;
      to.lowering.registerTile[1] = vectors;
      if (vectors != present[1] || height != std::min(present[0], rows))
        moves.offer("tile " + std::to_string(height) + "x" + std::to_string(vectors), to,
                    cyclesOf({height, vectors}, rows, allVectors) / before);
    }
  }
  moves.vary("unroll", &LoweringConfig::unroll, {1, 2, 4});
  moves.vary("lookahead", &LoweringConfig::lookahead, {0, 8, 24, 64});
}

void offerPackings(Moves &moves, ArrayRef<Variant> variants) {
  for (const Variant &other : variants)
    if (other.info.lowering.packing != moves.from.lowering.packing)
      moves.offer("packing " + wordFor(other.info.lowering.packing), other.info);
}

} // namespace pliant::cpu
