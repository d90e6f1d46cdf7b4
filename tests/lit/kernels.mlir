// RUN: pliant-opt %s --pliant-fuse --pliant-configure-kernels=target=cpu:x86-64-v4 -o %t.v4
// RUN: pliant-opt %s --pliant-fuse --pliant-configure-kernels=target=cpu:x86-64-v3 -o %t.v3
// RUN: FileCheck %s --check-prefix=V4 < %t.v4
// RUN: FileCheck %s --check-prefix=V3 < %t.v3
// RUN: pliant-opt %t.v4 --pliant-pack-weights | FileCheck %s --check-prefix=PACKED
// RUN: pliant-opt %t.v3 --pliant-pack-weights | FileCheck %s --check-prefix=PACKED
// RUN: pliant-opt %t.v4 --pliant-stage-kernel | FileCheck %s --check-prefix=CODE4
// RUN: pliant-opt %t.v3 --pliant-stage-kernel | FileCheck %s --check-prefix=CODE3

// The tile follows the target's registers, and one row has a variant of its own.
// V4:      pliant.variant @matmul_0 on "cpu:x86-64-v4" when <["-m + 1"]>
// V4-SAME: register_tile = [1, 8]
// V4-NEXT: pliant.variant @matmul_0 on "cpu:x86-64-v4" when <[0]>
// V4-SAME: register_tile = [6, 4]
// V4-SAME: vector_width = 16
// V3:      register_tile = [6, 2]
// V3-SAME: vector_width = 8

// Both widths read the same panels.
// PACKED: func.func private @matmul_0({{.*}}!graph.tensor<f32[1, 16, 32, 16]> {pliant.packed = 0 : i64}

// The epilogue is in the same function as the sum.
// CODE4:      module @"cpu:x86-64-v4"
// CODE4:      func.func @matmul_0.0
// CODE4:      math.fma {{.*}} : vector<16xf32>
// CODE4-NOT:  func.func
// CODE4:      math.sqrt {{.*}} : vector<16xf32>
// CODE3:      module @"cpu:x86-64-v3"
// CODE3-NOT:  vector<16xf32>
// CODE3:      math.fma {{.*}} : vector<8xf32>
!out = !graph.tensor<f32["m", 256]>
func.func @main(%x: !graph.tensor<f32["m", 32]>) -> !out {
  %w = graph.constant(#graph.weight<"weights.bin", 0, 0>) : <f32[32, 256]>
  %product = graph.matmul %x, %w : (!graph.tensor<f32["m", 32]>, !graph.tensor<f32[32, 256]>) -> !out
  %y = graph.map sqrt %product : (!out) -> !out
  return %y : !out
}
