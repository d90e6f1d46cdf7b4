// RUN: pliant-opt %s --split-input-file --pliant-fuse | FileCheck %s

// A diamond.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    call @map_0(%arg0)
// CHECK-NEXT:    return
!t = !graph.tensor<f32["n"]>
func.func @main(%x: !t) -> !t {
  %top = graph.map exp %x : (!t) -> !t
  %left = graph.map sin %top : (!t) -> !t
  %right = graph.map cos %top : (!t) -> !t
  %y = graph.map add %left, %right : (!t, !t) -> !t
  return %y : !t
}

// -----

// A softmax.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    call @reduce_0(%arg0)
// CHECK-NEXT:    return
!t = !graph.tensor<f32["m", "n"]>
!row = !graph.tensor<f32["m", 1]>
func.func @main(%x: !t) -> !t {
  %max = graph.reduce max %x [1] : (!t) -> !row
  %maxes = graph.broadcast %max : (!row) -> !t
  %shifted = graph.map sub %x, %maxes : (!t, !t) -> !t
  %exp = graph.map exp %shifted : (!t) -> !t
  %sum = graph.reduce sum %exp [1] : (!t) -> !row
  %sums = graph.broadcast %sum : (!row) -> !t
  %y = graph.map div %exp, %sums : (!t, !t) -> !t
  return %y : !t
}

// -----

// A layer norm.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    call @reduce_0(%arg0, %arg1)
// CHECK-NEXT:    return
!t = !graph.tensor<f32["m", "n"]>
!row = !graph.tensor<f32["m", 1]>
func.func @main(%x: !t, %gain: !graph.tensor<f32[1, "n"]>) -> !t {
  %n = graph.dims <["n"]> : !graph.tensor<f32[1, 1]>
  %count = graph.broadcast %n : (!graph.tensor<f32[1, 1]>) -> !row
  %sum = graph.reduce sum %x [1] : (!t) -> !row
  %mean = graph.map div %sum, %count : (!row, !row) -> !row
  %means = graph.broadcast %mean : (!row) -> !t
  %centred = graph.map sub %x, %means : (!t, !t) -> !t
  %squares = graph.map mul %centred, %centred : (!t, !t) -> !t
  %total = graph.reduce sum %squares [1] : (!t) -> !row
  %variance = graph.map div %total, %count : (!row, !row) -> !row
  %deviation = graph.map sqrt %variance : (!row) -> !row
  %deviations = graph.broadcast %deviation : (!row) -> !t
  %normal = graph.map div %centred, %deviations : (!t, !t) -> !t
  %gains = graph.broadcast %gain : (!graph.tensor<f32[1, "n"]>) -> !t
  %y = graph.map mul %normal, %gains : (!t, !t) -> !t
  return %y : !t
}

// -----

// A matmul with its bias and activation, which stay with it although the reduction after them could take them too.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %[[Y:.*]] = call @matmul_0(%arg0, %arg1, %arg2)
// CHECK-NEXT:    call @reduce_1(%[[Y]])
// CHECK:       func.func private @matmul_0
// CHECK:         graph.map tanh
// CHECK:       func.func private @reduce_1
!t = !graph.tensor<f32["m", 8]>
func.func @main(%x: !t, %w: !graph.tensor<f32[8, 8]>, %bias: !graph.tensor<f32[1, 8]>) -> !graph.tensor<f32["m", 1]> {
  %product = graph.matmul %x, %w : (!t, !graph.tensor<f32[8, 8]>) -> !t
  %biases = graph.broadcast %bias : (!graph.tensor<f32[1, 8]>) -> !t
  %biased = graph.map add %product, %biases : (!t, !t) -> !t
  %active = graph.map tanh %biased : (!t) -> !t
  %y = graph.reduce max %active [1] : (!t) -> !graph.tensor<f32["m", 1]>
  return %y : !graph.tensor<f32["m", 1]>
}

// -----

// Reductions along different axes cannot share a loop over rows.
// CHECK-LABEL: func.func @main
// CHECK-COUNT-2: call @reduce_
// CHECK-NEXT:    return
!t = !graph.tensor<f32["m", "n"]>
func.func @main(%x: !t) -> !t {
  %rows = graph.reduce sum %x [1] : (!t) -> !graph.tensor<f32["m", 1]>
  %columns = graph.reduce sum %x [0] : (!t) -> !graph.tensor<f32[1, "n"]>
  %a = graph.broadcast %rows : (!graph.tensor<f32["m", 1]>) -> !t
  %b = graph.broadcast %columns : (!graph.tensor<f32[1, "n"]>) -> !t
  %y = graph.map mul %a, %b : (!t, !t) -> !t
  return %y : !t
}

// -----

// Equal groups share one function, and a small transposed operand is read in place.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %[[Y:.*]] = call @matmul_0(%arg0, %arg1)
// CHECK-NEXT:    call @matmul_0(%[[Y]], %arg1)
// CHECK-NEXT:    return
!t = !graph.tensor<f32[8, 8]>
func.func @main(%x: !t, %w: !t) -> !t {
  %xt = graph.transpose %x [1, 0] : (!t) -> !t
  %y = graph.matmul %xt, %w : (!t, !t) -> !t
  %yt = graph.transpose %y [1, 0] : (!t) -> !t
  %z = graph.matmul %yt, %w : (!t, !t) -> !t
  return %z : !t
}
