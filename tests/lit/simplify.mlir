// RUN: pliant-opt %s --split-input-file --pliant-simplify | FileCheck %s

// Views that undo each other.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    return %arg0
!t = !graph.tensor<f32["m", "n"]>
func.func @main(%x: !t) -> !t {
  %0 = graph.transpose %x [1, 0] : (!t) -> !graph.tensor<f32["n", "m"]>
  %1 = graph.transpose %0 [1, 0] : (!graph.tensor<f32["n", "m"]>) -> !t
  %2 = graph.reshape %1 : (!t) -> !graph.tensor<f32["m*n"]>
  %3 = graph.reshape %2 : (!graph.tensor<f32["m*n"]>) -> !t
  return %3 : !t
}

// -----

// CHECK-LABEL: func.func @main
// CHECK-NEXT:    graph.constant(dense<[1, 4, 9]>
// CHECK-NEXT:    return
!t = !graph.tensor<i64[3]>
func.func @main() -> !t {
  %0 = graph.constant(dense<[1, 2, 3]> : tensor<3xi64>) : !t
  %1 = graph.map mul %0, %0 : (!t, !t) -> !t
  return %1 : !t
}

// -----

// Arithmetic moves ahead of a broadcast, and a square becomes a product.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %[[SQUARE:.*]] = graph.map mul %arg0, %arg0 {{.*}} -> !graph.tensor<f32["m", 1]>
// CHECK-NEXT:    graph.broadcast %[[SQUARE]]
// CHECK-NEXT:    return
!t = !graph.tensor<f32["m", 64]>
func.func @main(%x: !graph.tensor<f32["m", 1]>) -> !t {
  %two = graph.constant(dense<2.0> : tensor<1x1xf32>) : <f32[1, 1]>
  %twos = graph.broadcast %two : (!graph.tensor<f32[1, 1]>) -> !t
  %wide = graph.broadcast %x : (!graph.tensor<f32["m", 1]>) -> !t
  %y = graph.map pow %wide, %twos : (!t, !t) -> !t
  return %y : !t
}

// -----

// A third has no exact reciprocal, so this division stays; and so does a check that nothing uses.
// CHECK-LABEL: func.func @main
// CHECK:         graph.check
// CHECK:         graph.map div
!t = !graph.tensor<f32["n"]>
func.func @main(%x: !t) -> !t {
  graph.check <["n - 1"]> else ["empty"] <[]>
  %three = graph.constant(dense<3.0> : tensor<1xf32>) : <f32[1]>
  %threes = graph.broadcast %three : (!graph.tensor<f32[1]>) -> !t
  %y = graph.map div %x, %threes : (!t, !t) -> !t
  return %y : !t
}
