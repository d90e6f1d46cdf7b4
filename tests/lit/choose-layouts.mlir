// RUN: pliant-opt %s --pliant-choose-layouts --pliant-simplify | FileCheck %s

// The first convolution has few channels, so its padding moves into memory. The transposes between the two cancel.
// CHECK:      %[[PADDED:.*]] = graph.pad %arg0, {{.*}} low <[0, 1, 0]>
// CHECK-NEXT: %[[FIRST:.*]] = graph.conv %[[PADDED]], %arg1 {{.*}} low <[0]>
// CHECK-NEXT: %[[ACTIVE:.*]] = graph.map tanh %[[FIRST]]
// CHECK-NEXT: %[[POOLED:.*]] = graph.window max %[[ACTIVE]] sizes [1, 2, 1]
// CHECK-NEXT: graph.conv %[[POOLED]], %arg2 {{.*}} low <[1]>
!last = !graph.tensor<f32["n", 10, 16]>
!first = !graph.tensor<f32["n", 16, 10]>
func.func @main(%x: !graph.tensor<f32["n", 10, 3]>, %v: !graph.tensor<f32[3, 3, 16]>, %w: !graph.tensor<f32[3, 16, 16]>)
    -> !last {
  %0 = graph.conv %x, %v strides [1] dilations [1] low <[1]> groups 1
      : (!graph.tensor<f32["n", 10, 3]>, !graph.tensor<f32[3, 3, 16]>) -> !last
  %1 = graph.transpose %0 [0, 2, 1] : (!last) -> !first
  %2 = graph.map tanh %1 : (!first) -> !first
  %3 = graph.window max %2 sizes [1, 1, 2] strides [1, 1, 1] dilations [1, 1, 1] low <[0, 0, 0]> : (!first) -> !first
  %4 = graph.transpose %3 [0, 2, 1] : (!first) -> !last
  %5 = graph.conv %4, %w strides [1] dilations [1] low <[1]> groups 1 : (!last, !graph.tensor<f32[3, 16, 16]>) -> !last
  return %5 : !last
}
