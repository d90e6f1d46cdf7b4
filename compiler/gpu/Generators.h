// The generators for accelerators. Each comes with the heuristic that fills in its compilation_info, for 64-bit
// indices.
#pragma once

#include "compiler/gpu/Kernel.h"
#include "compiler/ir/Moves.h"

namespace pliant::gpu {

/// Every GPU of the last decade takes it, and it fills their schedulers.
inline constexpr int64_t kWorkgroupSize = 256;

inline CompilationInfo infoFor(Generator generator, LoweringConfig config) {
  return {std::move(config), {generator, 1, kWorkgroupSize}};
}

/// Any function without a sequential op or attention.
SmallVector<Variant> configureLoops(mlir::func::FuncOp function);
Grid generateLoops(Kernel &kernel);

/// Any matmul or convolution. Where tiles would be mostly empty, the heuristic picks loops.
SmallVector<Variant> configureContraction(mlir::func::FuncOp function);
Grid generateContraction(Kernel &kernel);

SmallVector<Variant> configureAttention(mlir::func::FuncOp function);
Grid generateAttention(Kernel &kernel);

/// A scan, a compaction, a scatter, a sort or a forest.
SmallVector<Variant> configureSequential(mlir::func::FuncOp function);
Grid generateSequential(Kernel &kernel);

/// The tuner's moves, for the generators with teams and for those with tiles.
void offerTeams(Moves &moves, mlir::func::FuncOp function);
void offerTiles(Moves &moves, mlir::func::FuncOp function);

} // namespace pliant::gpu
