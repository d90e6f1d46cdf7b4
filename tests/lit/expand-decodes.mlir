// RUN: pliant-opt %s --pliant-expand-decodes | FileCheck %s --check-prefixes=CHECK,EARLY
// RUN: pliant-opt %s --pliant-expand-weight-decodes | FileCheck %s --check-prefixes=CHECK,LATE

!halves = !graph.tensor<ui16[2, 2]>
!floats = !graph.tensor<f32[2, 2]>
!bytes = !graph.tensor<ui8[2, 2]>
!signed = !graph.tensor<i8[2, 2]>
func.func @main(%halves: !halves, %bytes: !bytes) -> (!floats, !floats, !bytes, !signed, !floats, !floats) {
  // CHECK:      %[[F16:.*]] = graph.map bitcast %arg0 {{.*}} -> !graph.tensor<f16[2, 2]>
  // CHECK-NEXT: graph.map cast %[[F16]]
  %0 = graph.decode %halves from <f16> : (!halves) -> !floats

  // CHECK:      %[[WIDE:.*]] = graph.map cast %arg0 {{.*}} -> !graph.tensor<ui32[2, 2]>
  // CHECK:      graph.constant(dense<16>
  // CHECK:      %[[UPPER:.*]] = graph.map shiftleft %[[WIDE]],
  // CHECK-NEXT: graph.map bitcast %[[UPPER]]
  %1 = graph.decode %halves from <bf16> : (!halves) -> !floats

  // CHECK: graph.constant(dense<15>
  // CHECK: graph.map and %arg1,
  %2 = graph.decode %bytes from <ui4> : (!bytes) -> !bytes

  // The sign spreads over the upper bits.
  // CHECK: %[[SIGNED:.*]] = graph.map bitcast %arg1 {{.*}} -> !graph.tensor<i8[2, 2]>
  // CHECK: graph.constant(dense<6>
  // CHECK: %[[TOP:.*]] = graph.map shiftleft %[[SIGNED]],
  // CHECK: graph.map shiftright %[[TOP]],
  %3 = graph.decode %bytes from <i2> : (!bytes) -> !signed

  // A decode of weights lasts through the first step, and through the second too if it reads the constant itself.
  // CHECK:      %[[WEIGHTS:.*]] = graph.constant(dense<{{\[}}[1, 2], [3, 4]]>
  // CHECK-NEXT: graph.decode %[[WEIGHTS]] from <f16>
  // CHECK-NEXT: %[[TURNED:.*]] = graph.transpose %[[WEIGHTS]]
  // EARLY-NEXT: graph.decode %[[TURNED]] from <f16>
  // LATE-NEXT:  graph.map bitcast %[[TURNED]]
  %weights = graph.constant(dense<[[1, 2], [3, 4]]> : tensor<2x2xui16>) : !halves
  %4 = graph.decode %weights from <f16> : (!halves) -> !floats
  %turned = graph.transpose %weights [1, 0] : (!halves) -> !halves
  %5 = graph.decode %turned from <f16> : (!halves) -> !floats
  return %0, %1, %2, %3, %4, %5 : !floats, !floats, !bytes, !signed, !floats, !floats
}
