// RUN: pliant-opt %s --split-input-file --pliant-fuse | FileCheck %s

// ConstantOfShape([n, n]) -> Trilu -> Expand([1, 1, n, n]) reads no tensor, so `n` is its only input.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %[[N:.*]] = graph.symbol <["n"]>
// CHECK-NEXT:    %[[MASK:.*]] = call @map_0(%[[N]])
// CHECK-NEXT:    %[[OUT:.*]] = graph.reshape %[[MASK]]
// CHECK-NEXT:    return %[[OUT]]
// CHECK:       func.func private @map_0(%arg0: index {pliant.symbol = #graph.dims<["n"]>})
// CHECK-NOT:   func.func private
!square = !graph.tensor<f32["n", "n"]>
!indices = !graph.tensor<i64["n", "n"]>
!mask = !graph.tensor<i1["n", "n"]>
func.func @main(%x: !graph.tensor<f32["n"]>) -> !graph.tensor<f32[1, 1, "n", "n"]> {
  %one = graph.constant(dense<1.0> : tensor<1x1xf32>) : <f32[1, 1]>
  %zero = graph.constant(dense<0.0> : tensor<1x1xf32>) : <f32[1, 1]>
  %ones = graph.broadcast %one : (!graph.tensor<f32[1, 1]>) -> !square
  %zeros = graph.broadcast %zero : (!graph.tensor<f32[1, 1]>) -> !square
  %row = graph.iota 0 : !indices
  %column = graph.iota 1 : !indices
  %upper = graph.map lessequal %row, %column : (!indices, !indices) -> !mask
  %kept = graph.map select %upper, %ones, %zeros : (!mask, !square, !square) -> !square
  %out = graph.reshape %kept : (!square) -> !graph.tensor<f32[1, 1, "n", "n"]>
  return %out : !graph.tensor<f32[1, 1, "n", "n"]>
}

// -----

// A parameter of shape [m, m + n] defines m, and leaves n free.
// CHECK-LABEL: func.func @main
// CHECK:         %[[N:.*]] = graph.symbol <["n"]>
// CHECK:         call @map_0(%arg0, %[[N]])
// CHECK:       func.func private @map_0(%arg0: !graph.tensor<f32["m", "m + n"]>,
// CHECK-SAME:    %arg1: index {pliant.symbol = #graph.dims<["n"]>}) ->
!t = !graph.tensor<f32["m", "m + n"]>
func.func @main(%x: !t) -> !t {
  %y = graph.map neg %x : (!t) -> !t
  return %y : !t
}

// -----

// Each symbol is a bare size of some parameter, so there is no extra one.
// CHECK-LABEL: func.func @main
// CHECK-NOT:     graph.symbol
// CHECK:       func.func private @map_0(%arg0: !graph.tensor<f32["m"]>, %arg1: !graph.tensor<f32["n"]>) ->
func.func @main(%a: !graph.tensor<f32["m"]>, %b: !graph.tensor<f32["n"]>) -> !graph.tensor<f32["m + n"]> {
  %y = graph.concat %a, %b along 0 : (!graph.tensor<f32["m"]>, !graph.tensor<f32["n"]>) -> !graph.tensor<f32["m + n"]>
  return %y : !graph.tensor<f32["m + n"]>
}

// -----

// A symbol that only an attribute mentions is free too.
// CHECK: func.func private @map_0(%arg0: !graph.tensor<f32[8]>, %arg1: index {pliant.symbol = #graph.dims<["at{0:4}"]>})
func.func @main(%x: !graph.tensor<f32[8]>, %at: !graph.tensor<i64[]>) -> !graph.tensor<f32[4]> {
  graph.bind %at to <["at{0:4}"]> : <i64[]>
  %y = graph.slice %x from <["at{0:4}"]> by <[1]> : (!graph.tensor<f32[8]>) -> !graph.tensor<f32[4]>
  return %y : !graph.tensor<f32[4]>
}
