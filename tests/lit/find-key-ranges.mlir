// RUN: pliant-opt %s --split-input-file --pliant-find-key-ranges --pliant-simplify | FileCheck %s
// RUN: pliant-opt %s --split-input-file --pliant-find-key-ranges --pliant-simplify --pliant-fuse | FileCheck %s --check-prefix=FUSED
// RUN: pliant-opt %s --split-input-file --pliant-find-key-ranges --pliant-outline-engines=offload=onnxruntime \
// RUN:   | FileCheck %s --check-prefix=ENGINE --implicit-check-not=graph.reduce --implicit-check-not=' where '

// An engine gets no ranges.
// ENGINE-COUNT-5: graph.attention

// A causal mask gives a formula, and leaves no holes. The attention's own kernel computes it.
// CHECK-LABEL: func.func @main
// CHECK-NOT:     graph.reduce
// CHECK:         %[[SCORES:.*]] = graph.map select
// CHECK-NOT:     graph.reduce
// CHECK:         %[[TRUE:.*]] = graph.constant(dense<true> : tensor<1x1xi1>)
// CHECK:         %[[ALL:.*]] = graph.broadcast %[[TRUE]]
// CHECK-NOT:     graph.reduce
// CHECK:         graph.attention %[[SCORES]], %arg2 from %{{.*}} to %{{.*}} where %[[ALL]]
// FUSED-LABEL: func.func @main
// FUSED-NEXT:    call @attention_0
// FUSED-NEXT:    return
!q = !graph.tensor<f32["m", 8]>
!k = !graph.tensor<f32[8, "n"]>
!v = !graph.tensor<f32["n", 8]>
!s = !graph.tensor<f32["m", "n"]>
!i = !graph.tensor<i64["m", "n"]>
!b = !graph.tensor<i1["m", "n"]>
func.func @main(%q: !q, %k: !k, %v: !v) -> !q {
  %query = graph.iota 0 : !i
  %key = graph.iota 1 : !i
  %causal = graph.map lessequal %key, %query : (!i, !i) -> !b
  %one = graph.constant(dense<0xFF800000> : tensor<1x1xf32>) : !graph.tensor<f32[1, 1]>
  %hidden = graph.broadcast %one : (!graph.tensor<f32[1, 1]>) -> !s
  %product = graph.matmul %q, %k : (!q, !k) -> !s
  %scores = graph.map select %causal, %product, %hidden : (!b, !s, !s) -> !s
  %y = graph.attention %scores, %v : (!s, !v) -> !q
  return %y : !q
}

// -----

// A mask that is data is searched once for both layers, and not once for each query.
// CHECK-LABEL: func.func @main
// CHECK:         graph.reduce max %{{.*}} [2] : (!graph.tensor<i32[1, 2, "n"]>)
// CHECK-NOT:     graph.reduce
// CHECK:         graph.attention %{{.*}}, %arg2 from %[[FIRST:.*]] to %[[END:.*]] where %[[VISIBLE:[^ ]*]]
// CHECK-NOT:     graph.reduce
// CHECK:         graph.attention %{{.*}}, %arg2 from %[[FIRST]] to %[[END]] where %[[VISIBLE]]
// FUSED-LABEL: func.func @main
// FUSED:         call @reduce_0
// FUSED-NEXT:    call @attention_1
// FUSED-NEXT:    call @attention_1
// FUSED-NEXT:    return
!q = !graph.tensor<f32["m", 8]>
!k = !graph.tensor<f32[8, "n"]>
!v = !graph.tensor<f32["n", 8]>
!s = !graph.tensor<f32["m", "n"]>
!r = !graph.tensor<f32[1, "n"]>
func.func @main(%q: !q, %k: !k, %v: !v, %padding: !r) -> !q {
  %mask = graph.broadcast %padding : (!r) -> !s
  %0 = graph.matmul %q, %k : (!q, !k) -> !s
  %1 = graph.map add %0, %mask : (!s, !s) -> !s
  %2 = graph.attention %1, %v : (!s, !v) -> !q
  %3 = graph.matmul %2, %k : (!q, !k) -> !s
  %4 = graph.map add %3, %mask : (!s, !s) -> !s
  %5 = graph.attention %4, %v : (!s, !v) -> !q
  return %5 : !q
}

// -----

// A large score can outweigh -1e4, so that hides nothing. Nor does a choice that depends on the scores themselves.
// CHECK-LABEL: func.func @main
// CHECK-COUNT-2: graph.attention %{{[0-9]+}}, %arg2 :
// FUSED-LABEL: func.func @main
// FUSED-NEXT:    call @attention_0
// FUSED-NEXT:    call @attention_1
!q = !graph.tensor<f32["m", 8]>
!k = !graph.tensor<f32[8, "n"]>
!v = !graph.tensor<f32["n", 8]>
!s = !graph.tensor<f32["m", "n"]>
!b = !graph.tensor<i1["m", "n"]>
!c = !graph.tensor<f32[1, 1]>
func.func @main(%q: !q, %k: !k, %v: !v, %keep: !b) -> !q {
  %small = graph.constant(dense<-1.0e4> : tensor<1x1xf32>) : !c
  %huge = graph.constant(dense<-1.0e35> : tensor<1x1xf32>) : !c
  %low = graph.broadcast %small : (!c) -> !s
  %hidden = graph.broadcast %huge : (!c) -> !s
  %0 = graph.matmul %q, %k : (!q, !k) -> !s
  %1 = graph.map select %keep, %0, %low : (!b, !s, !s) -> !s
  %2 = graph.attention %1, %v : (!s, !v) -> !q
  %3 = graph.matmul %2, %k : (!q, !k) -> !s
  %4 = graph.map less %low, %3 : (!s, !s) -> !b
  %5 = graph.map select %4, %3, %hidden : (!b, !s, !s) -> !s
  %6 = graph.attention %5, %v : (!s, !v) -> !q
  return %6 : !q
}
