// RUN: pliant-opt %s --pliant-merge-projections | FileCheck %s

// Two projections of one input that meet in a map become the halves of one matmul.
// CHECK-LABEL: func.func @main
// CHECK:         %[[BOTH:.*]] = graph.matmul {{.*}} -> !graph.tensor<f32[2, "m", 2]>
// CHECK-COUNT-2: graph.slice %[[BOTH]]
// CHECK-NOT:     graph.matmul
!t = !graph.tensor<f32["m", 2]>
!w = !graph.tensor<f32[2, 2]>
func.func @main(%x: !t) -> !t {
  %g = graph.constant(dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>) : !w
  %u = graph.constant(dense<[[5.0, 6.0], [7.0, 8.0]]> : tensor<2x2xf32>) : !w
  %gate = graph.matmul %x, %g : (!t, !w) -> !t
  %up = graph.matmul %x, %u : (!t, !w) -> !t
  %y = graph.map mul %gate, %up : (!t, !t) -> !t
  return %y : !t
}
