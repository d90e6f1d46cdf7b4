// RUN: pliant-opt %s --pliant-write-concats-in-place | FileCheck %s

// CHECK-LABEL: func.func @main
// CHECK:         %[[FIRST:.*]] = graph.insert %{{.*}} at <[0, 0]>
// CHECK-NEXT:    graph.insert %{{.*}} into %[[FIRST]] at <[0, 8]>
// CHECK-NEXT:    return
!t = !graph.tensor<f32["m", 8]>
!w = !graph.tensor<f32[8, 8]>
!y = !graph.tensor<f32["m", 16]>
func.func @main(%x: !t, %v: !w, %w: !w) -> !y {
  %0 = graph.matmul %x, %v : (!t, !w) -> !t
  %1 = graph.matmul %x, %w : (!t, !w) -> !t
  %2 = graph.concat %0, %1 along 1 : (!t, !t) -> !y
  return %2 : !y
}
