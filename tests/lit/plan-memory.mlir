// RUN: pliant-opt %s --split-input-file --pliant-fuse --pliant-plan-memory | FileCheck %s

// Three intermediates need two slots, the check goes first, and the last kernel writes the output itself.
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    graph.check
// CHECK-NEXT:    pliant.arena : <ui8["128*n"]>
// CHECK-NEXT:    pliant.view {{.*}} at <[0]>
// CHECK-NEXT:    pliant.view {{.*}} at <["64*n"]>
// CHECK-NEXT:    pliant.view {{.*}} at <[0]>
// CHECK:         %[[OUT:.*]] = pliant.output 0
// CHECK-NEXT:    pliant.launch {{.*}} into %[[OUT]]
// CHECK-NEXT:    return %[[OUT]]
!t = !graph.tensor<f32["n", 16]>
func.func @main(%x: !t) -> !t {
  %0 = graph.scan sum %x along 0 : (!t) -> !t
  %1 = graph.scan sum %0 along 0 : (!t) -> !t
  graph.check <["n - 1"]> else ["empty"] <[]>
  %2 = graph.scan sum %1 along 0 : (!t) -> !t
  %3 = graph.scan sum %2 along 0 : (!t) -> !t
  return %3 : !t
}

// -----

// A size that comes from data starts a new arena. An input that is also an output is copied.
// CHECK-LABEL: func.func @main
// CHECK:         pliant.arena : <ui8[64]>
// CHECK:         graph.bind
// CHECK-NEXT:    pliant.arena : <ui8["64*floordiv(count + 7, 8)"]>
// CHECK:         %[[SAME:.*]] = pliant.output 1
// CHECK-NEXT:    pliant.copy %arg0 into %[[SAME]]
!mask = !graph.tensor<i1["n"]>
!found = !graph.tensor<i64["count"]>
func.func @main(%mask: !mask) -> (!found, !mask) {
  %ones = graph.map cast %mask : (!mask) -> !graph.tensor<i64["n"]>
  %count = graph.reduce sum %ones [0] : (!graph.tensor<i64["n"]>) -> !graph.tensor<i64[1]>
  graph.bind %count to <["count"]> : <i64[1]>
  %where = graph.compact %mask : (!mask) -> !found
  %y = graph.map neg %where : (!found) -> !found
  return %y, %mask : !found, !mask
}

// -----

// A buffer that a branch hands on stays alive for as long as the branch's result does.
// CHECK-LABEL: func.func @main
// CHECK:         pliant.view {{.*}} at <[0]>
// CHECK-NEXT:    pliant.view {{.*}} at <[64]>
!t = !graph.tensor<f32[16]>
func.func @main(%x: !t, %size: !graph.tensor<f32["n"]>) -> !t {
  %early = graph.scan sum %x along 0 : (!t) -> !t
  %chosen = graph.if <["n"]> defines <[]> -> !t {
    graph.yield sizes <[]> %early : !t
  } else {
    graph.yield sizes <[]> %x : !t
  }
  %late = graph.scan max %x along 0 : (!t) -> !t
  %y = graph.map add %chosen, %late : (!t, !t) -> !t
  return %y : !t
}
