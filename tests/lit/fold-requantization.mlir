// RUN: pliant-opt %s --pliant-fold-requantization --pliant-simplify | FileCheck %s

// `round((sums * 0.5 + 3) / 0.25) + 10` becomes `sums * 2 + 12`, kept within what a byte with that zero point holds.
// Adding 1.5 * 2^23 then leaves the nearest integer in the lowest bits.
// CHECK:     graph.matmul
// CHECK:     graph.constant(dense<2.000000e+00>
// CHECK:     graph.constant(dense<1.200000e+01>
// CHECK:     %[[SCALED:.*]] = graph.map mul
// CHECK:     %[[SUM:.*]] = graph.map add %[[SCALED]],
// CHECK:     graph.constant(dense<-1.000000e+01>
// CHECK:     %[[ABOVE:.*]] = graph.map max %[[SUM]],
// CHECK:     graph.constant(dense<2.450000e+02>
// CHECK:     %[[CLAMPED:.*]] = graph.map min %[[ABOVE]],
// CHECK:     graph.constant(dense<0x4B400000>
// CHECK:     %[[SHIFTED:.*]] = graph.map add %[[CLAMPED]],
// CHECK:     %[[BITS:.*]] = graph.map bitcast %[[SHIFTED]]
// CHECK:     %[[CODES:.*]] = graph.map add %[[BITS]],
// CHECK:     graph.map cast %[[CODES]] : (!graph.tensor<i32["m", 2]>) -> !graph.tensor<ui8["m", 2]>

// Floats from anywhere else are rounded as the source says.
// CHECK:      %[[QUOTIENT:.*]] = graph.map mul %arg2,
// CHECK-NEXT: graph.map round %[[QUOTIENT]]
!t = !graph.tensor<f32["m", 2]>
!one = !graph.tensor<f32[1, 1]>
!codes = !graph.tensor<ui8["m", 2]>
func.func @main(%a: !graph.tensor<ui8["m", 4]>, %w: !graph.tensor<i8[4, 2]>, %other: !t) -> (!codes, !codes) {
  %c0 = graph.constant(dense<0.5> : tensor<1x1xf32>) : !one
  %c1 = graph.constant(dense<3.0> : tensor<1x1xf32>) : !one
  %c2 = graph.constant(dense<0.25> : tensor<1x1xf32>) : !one
  %c3 = graph.constant(dense<10.0> : tensor<1x1xf32>) : !one
  %scale = graph.broadcast %c0 : (!one) -> !t
  %bias = graph.broadcast %c1 : (!one) -> !t
  %step = graph.broadcast %c2 : (!one) -> !t
  %zero = graph.broadcast %c3 : (!one) -> !t

  %sums = graph.matmul %a, %w : (!graph.tensor<ui8["m", 4]>, !graph.tensor<i8[4, 2]>) -> !graph.tensor<i32["m", 2]>
  %0 = graph.map cast %sums : (!graph.tensor<i32["m", 2]>) -> !t
  %1 = graph.map mul %0, %scale : (!t, !t) -> !t
  %2 = graph.map add %1, %bias : (!t, !t) -> !t
  %3 = graph.map div %2, %step : (!t, !t) -> !t
  %4 = graph.map round %3 : (!t) -> !t
  %5 = graph.map add %4, %zero : (!t, !t) -> !t
  %folded = graph.map cast %5 : (!t) -> !codes

  %6 = graph.map div %other, %step : (!t, !t) -> !t
  %7 = graph.map round %6 : (!t) -> !t
  %8 = graph.map add %7, %zero : (!t, !t) -> !t
  %kept = graph.map cast %8 : (!t) -> !codes
  return %folded, %kept : !codes, !codes
}
