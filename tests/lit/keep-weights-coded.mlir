// RUN: pliant-opt %s --pliant-keep-weights-coded | FileCheck %s
// RUN: pliant-opt %s --pliant-pin-nodes=target=opencl --pliant-keep-weights-coded | FileCheck %s --check-prefix=DEVICE

// DEVICE-NOT: graph.unpack
// DEVICE-NOT: lhs_as
!x = !graph.tensor<f32["m", 64]>
!y = !graph.tensor<f32["m", 2]>
!w = !graph.tensor<f32[64, 2]>
!bytes = !graph.tensor<ui8[64, 2]>
func.func @main(%x: !x, %given: !w) -> (!y, !y, !y) {
  %bits = graph.constant(dense<13> : tensor<64x2xui8>) : !bytes
  %0 = graph.constant(dense<[[[0.5, 0.25]], [[2.0, 4.0]]]> : tensor<2x1x2xf32>) : !graph.tensor<f32[2, 1, 2]>
  %1 = graph.broadcast %0 : (!graph.tensor<f32[2, 1, 2]>) -> !graph.tensor<f32[2, 32, 2]>
  %scales = graph.reshape %1 : (!graph.tensor<f32[2, 32, 2]>) -> !w

  // The decode says that the codes have 4 bits. They are stored unsigned, so their zero point becomes 8.
  // CHECK:      %[[SMALL:.*]] = graph.unpack {{.*}} from <ui4, block = 32, zero = 8> : (!graph.tensor<ui8[1, 8, 16, 4]>, !graph.tensor<f32[1, 2, 16]>)
  // CHECK-NEXT: graph.matmul %arg0, %[[SMALL]] {lhs_as = #graph.encoding<i8, block = 32>}
  %2 = graph.decode %bits from <i4> : (!bytes) -> !graph.tensor<i8[64, 2]>
  %3 = graph.map cast %2 : (!graph.tensor<i8[64, 2]>) -> !w
  %4 = graph.map mul %3, %scales : (!w, !w) -> !w
  %small = graph.matmul %x, %4 {lhs_as = #graph.encoding<i8, block = 32>} : (!x, !w) -> !y

  // Without a decode they have 8 bits, however small their values are.
  // CHECK:      %[[WIDE:.*]] = graph.unpack {{.*}} from <ui8, block = 32> : (!graph.tensor<ui8[1, 16, 16, 4]>,
  // CHECK-NEXT: graph.matmul %arg0, %[[WIDE]] :
  %5 = graph.map cast %bits : (!bytes) -> !w
  %6 = graph.map mul %5, %scales : (!w, !w) -> !w
  %wide = graph.matmul %x, %6 : (!x, !w) -> !y

  // No kernel rounds the left operand unless the weights are coded.
  // CHECK-NEXT: graph.matmul %arg0, %arg1 :
  %plain = graph.matmul %x, %given {lhs_as = #graph.encoding<i8, block = 32>} : (!x, !w) -> !y
  return %small, %wide, %plain : !y, !y, !y
}
