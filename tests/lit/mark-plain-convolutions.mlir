// RUN: pliant-opt %s --pliant-mark-plain-convolutions | FileCheck %s

!t = !graph.tensor<f32[1, 8, 8, 24]>
!w = !graph.tensor<f32[3, 3, 24, 24]>
!flat = !graph.tensor<f32[5184]>
func.func @main(%a: !t, %b: !t, %c: !t, %d: !t) -> (!t, !t, !t, !t) {
  // Many different fractions, as training leaves them.
  %0 = graph.iota 0 : !graph.tensor<i64[5184]>
  %1 = graph.map cast %0 : (!graph.tensor<i64[5184]>) -> !flat
  %2 = graph.map cos %1 : (!flat) -> !flat
  %trained = graph.reshape %2 : (!flat) -> !w

  // CHECK: graph.conv %arg0, {{.*}} groups 1 :
  %layer = graph.conv %a, %trained strides [1, 1] dilations [1, 1] low <[1, 1]> groups 1 : (!t, !w) -> !t

  // A box filter gives exact results on a mask.
  // CHECK: graph.conv %arg1, {{.*}} groups 1 {pliant.plain}
  %box = graph.constant(dense<0.125> : tensor<3x3x24x24xf32>) : !w
  %blur = graph.conv %b, %box strides [1, 1] dilations [1, 1] low <[1, 1]> groups 1 : (!t, !w) -> !t

  // The root of an exact 0 would be NaN after noise below it.
  // CHECK: graph.conv %arg2, {{.*}} groups 1 {pliant.plain}
  %3 = graph.conv %c, %trained strides [1, 1] dilations [1, 1] low <[1, 1]> groups 1 : (!t, !w) -> !t
  %root = graph.map sqrt %3 : (!t) -> !t

  // With an epsilon in between, zeros do not matter.
  // CHECK: graph.conv %arg3, {{.*}} groups 1 :
  %4 = graph.conv %d, %trained strides [1, 1] dilations [1, 1] low <[1, 1]> groups 1 : (!t, !w) -> !t
  %epsilon = graph.constant(dense<1.0e-3> : tensor<1x8x8x24xf32>) : !t
  %5 = graph.map add %4, %epsilon : (!t, !t) -> !t
  %safe = graph.map sqrt %5 : (!t) -> !t
  return %layer, %blur, %root, %safe : !t, !t, !t, !t
}
