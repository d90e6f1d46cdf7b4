// RUN: pliant-opt %s --pliant-halve-weights | FileCheck %s --check-prefixes=CHECK,F32
// RUN: pliant-opt %s --pliant-halve-weights=precision=bf16 | FileCheck %s --check-prefixes=CHECK,BF16
// RUN: pliant-opt %s --pliant-pin-nodes=target=opencl --pliant-halve-weights=precision=bf16 | FileCheck %s --check-prefix=OPENCL

// OPENCL-NOT: hs_as
!t = !graph.tensor<f32[16, 16]>
!bits = !graph.tensor<ui16[16, 16]>
!ids = !graph.tensor<i64[16, 16]>
func.func @main(%x: !t, %short: !graph.tensor<f32[16, 8]>, %odd: !graph.tensor<f32[16, 17]>, %ids: !ids) -> (!t, !t, !t, !t, !t, !t) {
  // Weights of f32 are rounded only on request.
  // F32:  graph.matmul %arg0, %{{[0-9]+}} :
  // BF16: graph.matmul %arg0, %{{[0-9]+}} {lhs_as = #graph.encoding<bf16>, rhs_as = #graph.encoding<bf16>}
  %full = graph.constant(dense<0.1> : tensor<16x16xf32>) : !t
  %0 = graph.matmul %x, %full : (!t, !t) -> !t

  // Those that were saved in 16 bits stay so, behind any views.
  // F32:  graph.matmul %arg0, %{{[0-9]+}} {rhs_as = #graph.encoding<f16>}
  // BF16: graph.matmul %arg0, %{{[0-9]+}} {lhs_as = #graph.encoding<bf16>, rhs_as = #graph.encoding<bf16>}
  %bits = graph.constant(dense<15360> : tensor<16x16xui16>) : !bits
  %saved = graph.decode %bits from <f16> : (!bits) -> !t
  %turned = graph.transpose %saved [1, 0] : (!t) -> !t
  %1 = graph.matmul %x, %turned : (!t, !t) -> !t

  // Two activations, a short sum and an odd one stay f32.
  // CHECK: graph.matmul %arg0, %arg0 :
  // CHECK: graph.matmul %arg1, %{{[0-9]+}} :
  // CHECK: graph.matmul %arg2, %{{[0-9]+}} :
  %2 = graph.matmul %x, %x : (!t, !t) -> !t
  %few = graph.constant(dense<0.1> : tensor<8x16xf32>) : !graph.tensor<f32[8, 16]>
  %3 = graph.matmul %short, %few : (!graph.tensor<f32[16, 8]>, !graph.tensor<f32[8, 16]>) -> !t
  %uneven = graph.constant(dense<0.1> : tensor<17x16xf32>) : !graph.tensor<f32[17, 16]>
  %4 = graph.matmul %odd, %uneven : (!graph.tensor<f32[16, 17]>, !graph.tensor<f32[17, 16]>) -> !t

  // Of a table, only the rows that are taken are decoded.
  // CHECK:     %[[ROWS:.*]] = graph.gather {{.*}} -> !graph.tensor<ui16[16, 16]>
  // F32-NEXT:  graph.decode %[[ROWS]] from <f16>
  // BF16-NEXT: graph.decode %[[ROWS]] from <bf16>
  %5 = graph.gather %saved[%ids] [-1, 1] : (!t, !ids) -> !t
  return %0, %1, %2, %3, %4, %5 : !t, !t, !t, !t, !t, !t
}
