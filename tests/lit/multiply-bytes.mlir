// RUN: pliant-opt %s --split-input-file --pliant-multiply-bytes | FileCheck %s

// The bytes are multiplied as they are, with the sum padded to a multiple of 4. The zero point then takes away that
// many times the sums of the weights' columns, and one product of the two scales comes last.
// CHECK-LABEL: func.func @main
// CHECK:         %[[LEFT:.*]] = graph.pad %arg0, {{.*}} -> !graph.tensor<ui8["m", 8]>
// CHECK:         %[[SUMS:.*]] = graph.matmul %[[LEFT]], {{.*}} !graph.tensor<i8[8, 2]>) -> !graph.tensor<i32["m", 2]>
// CHECK:         %[[CENTRED:.*]] = graph.map sub %[[SUMS]],
// CHECK:         %[[FLOATS:.*]] = graph.map cast %[[CENTRED]] {{.*}} -> !graph.tensor<f32["m", 2]>
// CHECK:         %[[Y:.*]] = graph.map mul %[[FLOATS]],
// CHECK-NEXT:    return %[[Y]]
!x = !graph.tensor<f32["m", 6]>
!w = !graph.tensor<f32[6, 2]>
!one = !graph.tensor<f32[1, 1]>
func.func @main(%codes: !graph.tensor<ui8["m", 6]>, %zero: !graph.tensor<ui8[1, 1]>, %scale: !one) -> !graph.tensor<f32["m", 2]> {
  %0 = graph.map cast %codes : (!graph.tensor<ui8["m", 6]>) -> !x
  %1 = graph.map cast %zero : (!graph.tensor<ui8[1, 1]>) -> !one
  %2 = graph.broadcast %1 : (!one) -> !x
  %3 = graph.map sub %0, %2 : (!x, !x) -> !x
  %4 = graph.broadcast %scale : (!one) -> !x
  %x = graph.map mul %3, %4 : (!x, !x) -> !x
  %5 = graph.constant(dense<-3> : tensor<6x2xi8>) : !graph.tensor<i8[6, 2]>
  %6 = graph.map cast %5 : (!graph.tensor<i8[6, 2]>) -> !w
  %7 = graph.constant(dense<[[0.5, 0.25]]> : tensor<1x2xf32>) : !graph.tensor<f32[1, 2]>
  %8 = graph.broadcast %7 : (!graph.tensor<f32[1, 2]>) -> !w
  %w = graph.map mul %6, %8 : (!w, !w) -> !w
  %y = graph.matmul %x, %w : (!x, !w) -> !graph.tensor<f32["m", 2]>
  return %y : !graph.tensor<f32["m", 2]>
}

// -----

// Signed codes on the left have their top bit flipped, which gives them a zero point.
// CHECK-LABEL: func.func @main
// CHECK:         %[[BITS:.*]] = graph.map bitcast %arg0
// CHECK:         %[[FLIPPED:.*]] = graph.map xor %[[BITS]],
// CHECK:         %[[SUMS:.*]] = graph.matmul %[[FLIPPED]], %arg1
// CHECK:         %[[Y:.*]] = graph.map sub %[[SUMS]],
// CHECK-NEXT:    return %[[Y]]
!codes = !graph.tensor<i8[4, 4]>
!t = !graph.tensor<i32[4, 4]>
func.func @main(%a: !codes, %b: !codes) -> !t {
  %0 = graph.map cast %a : (!codes) -> !t
  %1 = graph.map cast %b : (!codes) -> !t
  %y = graph.matmul %0, %1 : (!t, !t) -> !t
  return %y : !t
}

// -----

// A scale that changes along the sum cannot be applied after it.
// CHECK-LABEL: func.func @main
// CHECK:         graph.matmul {{.*}} -> !graph.tensor<f32[4, 4]>
// CHECK-NOT:     graph.matmul
!t = !graph.tensor<f32[4, 4]>
func.func @main(%codes: !graph.tensor<ui8[4, 4]>, %scales: !graph.tensor<f32[1, 4]>) -> !t {
  %0 = graph.map cast %codes : (!graph.tensor<ui8[4, 4]>) -> !t
  %1 = graph.broadcast %scales : (!graph.tensor<f32[1, 4]>) -> !t
  %x = graph.map mul %0, %1 : (!t, !t) -> !t
  %2 = graph.constant(dense<-3> : tensor<4x4xi8>) : !graph.tensor<i8[4, 4]>
  %3 = graph.map cast %2 : (!graph.tensor<i8[4, 4]>) -> !t
  %4 = graph.constant(dense<0.5> : tensor<1x1xf32>) : !graph.tensor<f32[1, 1]>
  %5 = graph.broadcast %4 : (!graph.tensor<f32[1, 1]>) -> !t
  %w = graph.map mul %3, %5 : (!t, !t) -> !t
  %y = graph.matmul %x, %w : (!t, !t) -> !t
  return %y : !t
}
