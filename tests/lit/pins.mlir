// RUN: pliant-opt %s --pliant-simplify | FileCheck %s

// An op that a rewrite makes takes the pin of the one that it replaces. Equal ops with different pins stay apart.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    graph.transpose %arg0 [2, 0, 1] {plan.pin = "cpu"}
// CHECK-NEXT:    graph.map exp %arg0 {plan.pin = "cpu"}
// CHECK-NEXT:    graph.map exp %arg0 {plan.pin = "opencl"}
// CHECK-NEXT:    return
!t = !graph.tensor<f32[2, 2, 2]>
func.func @main(%x: !t) -> (!t, !t, !t, !t) {
  %0 = graph.transpose %x [1, 2, 0] : (!t) -> !t
  %1 = graph.transpose %0 [1, 2, 0] {plan.pin = "cpu"} : (!t) -> !t
  %2 = graph.map exp %x {plan.pin = "cpu"} : (!t) -> !t
  %3 = graph.map exp %x {plan.pin = "opencl"} : (!t) -> !t
  %4 = graph.map exp %x {plan.pin = "cpu"} : (!t) -> !t
  return %1, %2, %3, %4 : !t, !t, !t, !t
}
