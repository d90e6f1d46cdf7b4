// RUN: pliant-opt %s --pliant-skip-unread-rows | FileCheck %s

// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %[[ROW:.*]] = graph.slice %arg0 {{.*}} -> !graph.tensor<f32[1, 8]>
// CHECK-NEXT:    %[[PRODUCT:.*]] = graph.matmul %[[ROW]], %arg1
// CHECK-NEXT:    graph.map tanh %[[PRODUCT]]
// CHECK-NEXT:    return
!t = !graph.tensor<f32["m + 1", 8]>
!w = !graph.tensor<f32[8, 8]>
!y = !graph.tensor<f32[1, 8]>
func.func @main(%x: !t, %w: !w) -> !y {
  %0 = graph.matmul %x, %w : (!t, !w) -> !t
  %1 = graph.map tanh %0 : (!t) -> !t
  %2 = graph.slice %1 from <["m", 0]> by <[1, 1]> : (!t) -> !y
  return %2 : !y
}
