// RUN: pliant-opt %s --pliant-recognize-attention | FileCheck %s

// CHECK-LABEL: func.func @main
// CHECK-NEXT:    graph.attention %arg0, %arg1
// CHECK-NEXT:    return
!s = !graph.tensor<f32["m", "n"]>
!r = !graph.tensor<f32["m", 1]>
!v = !graph.tensor<f32["n", 8]>
!y = !graph.tensor<f32["m", 8]>
func.func @main(%scores: !s, %values: !v) -> !y {
  %0 = graph.reduce max %scores [1] : (!s) -> !r
  %1 = graph.broadcast %0 : (!r) -> !s
  %2 = graph.map sub %scores, %1 : (!s, !s) -> !s
  %3 = graph.map exp %2 : (!s) -> !s
  %4 = graph.reduce sum %3 [1] : (!s) -> !r
  %5 = graph.broadcast %4 : (!r) -> !s
  %6 = graph.map div %3, %5 : (!s, !s) -> !s
  %7 = graph.matmul %6, %values : (!s, !v) -> !y
  return %7 : !y
}
