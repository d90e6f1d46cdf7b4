// RUN: pliant-opt %s --pliant-skip-padding --pliant-simplify | FileCheck %s
// RUN: pliant-opt %s --pliant-skip-padding=padding=keep | FileCheck %s --check-prefix=KEEP --implicit-check-not=graph.bind

// The live positions are counted first. The linear layers run on those alone, and attention and pooling read them back
// in padded form.
// CHECK:      pliant.padding = [{live = "live", mask = ["arg1"], positions = "b*s"
// CHECK:      graph.bind %{{.*}} to <["live"]> {pliant.positions = #graph.dims<["b*s"]>}
// CHECK:      graph.compact
// CHECK:      graph.gather %arg0[{{.*}}] [-1, -1, 2] {or_zero} : {{.*}} -> !graph.tensor<f32[1, "live", 8]>
// CHECK:      %[[PACKED:.*]] = graph.matmul {{.*}} -> !graph.tensor<f32["live", 8]>
// CHECK:      %[[VALUES:.*]] = graph.gather %[[PACKED]][{{.*}}] [-1, 2] {or_zero} : {{.*}} -> !graph.tensor<f32["b", "s", 8]>
// CHECK:      %[[MIXED:.*]] = graph.attention %{{.*}}, %[[VALUES]] from
// CHECK:      graph.gather %[[MIXED]][{{.*}} -> !graph.tensor<f32[1, "live", 8]>
// CHECK:      %[[OUT:.*]] = graph.matmul {{.*}} -> !graph.tensor<f32["live", 8]>
// CHECK:      %[[PADDED:.*]] = graph.gather %[[OUT]][
// CHECK:      graph.map mul %[[PADDED]]
// KEEP-COUNT-2: graph.matmul {{.*}} -> !graph.tensor<f32["b*s", 8]>
!x = !graph.tensor<f32["b", "s", 8]>
!rows = !graph.tensor<f32["b*s", 8]>
!keys = !graph.tensor<f32["b", 8, "s"]>
!w = !graph.tensor<f32[8, 8]>
!mask = !graph.tensor<i1["b", "s"]>
!scores = !graph.tensor<f32["b", "s", "s"]>
!seen = !graph.tensor<i1["b", "s", "s"]>
!kept = !graph.tensor<i1["b", "s", 8]>
!pooled = !graph.tensor<f32["b", 1, 8]>
func.func @main(%x: !x, %mask: !mask, %w: !w) -> !pooled {
  %flat = graph.reshape %x : (!x) -> !rows
  %projected = graph.matmul %flat, %w : (!rows, !w) -> !rows
  %v = graph.reshape %projected : (!rows) -> !x
  %k = graph.transpose %v [0, 2, 1] : (!x) -> !keys
  %products = graph.matmul %v, %k : (!x, !keys) -> !scores
  %by_key = graph.reshape %mask : (!mask) -> !graph.tensor<i1["b", 1, "s"]>
  %seen = graph.broadcast %by_key : (!graph.tensor<i1["b", 1, "s"]>) -> !seen
  %low = graph.constant(dense<-1.0e9> : tensor<1x1x1xf32>) : !graph.tensor<f32[1, 1, 1]>
  %lows = graph.broadcast %low : (!graph.tensor<f32[1, 1, 1]>) -> !scores
  %scores = graph.map select %seen, %products, %lows : (!seen, !scores, !scores) -> !scores
  %mixed = graph.attention %scores, %v : (!scores, !x) -> !x
  %again = graph.reshape %mixed : (!x) -> !rows
  %out = graph.matmul %again, %w : (!rows, !w) -> !rows
  %y = graph.reshape %out : (!rows) -> !x
  %by_position = graph.reshape %mask : (!mask) -> !graph.tensor<i1["b", "s", 1]>
  %kept = graph.broadcast %by_position : (!graph.tensor<i1["b", "s", 1]>) -> !kept
  %weights = graph.map cast %kept : (!kept) -> !x
  %weighed = graph.map mul %y, %weights : (!x, !x) -> !x
  %sum = graph.reduce sum %weighed [1] : (!x) -> !pooled
  return %sum : !pooled
}
