// RUN: pliant-opt %s --split-input-file --verify-diagnostics --pliant-outline-engines=offload=tensorrt | FileCheck %s

// Arguments are captured in another order, one twice and one not at all. Each keeps its own space and bounds.
// CHECK-LABEL: func.func @reordered
// CHECK:       tensorrt.call @trt_engines::@tensorrt_cluster(%arg3, %arg2, %arg1)
// CHECK:       func.func @tensorrt_cluster(
// CHECK-SAME:  %arg0: !graph.tensor<i32[2]> {plan.memory_space = #plan.memory_space<device>, pliant.name = "arg3"},
// CHECK-SAME:  %arg1: !graph.tensor<i32[2]> {plan.memory_space = #plan.memory_space<host>, plan.value_bounds = [array<i64: 1, 1>, array<i64: 2, 2>, array<i64: 3, 4>], pliant.name = "sizes", tensorrt.host_tensor},
// CHECK-SAME:  %arg2: !graph.tensor<i32[2]> {plan.memory_space = #plan.memory_space<device>, pliant.name = "arg1"})
!t = !graph.tensor<i32[2]>
func.func @reordered(%unused: !t {plan.memory_space = #plan.memory_space<host>},
                     %device: !t {plan.memory_space = #plan.memory_space<device>},
                     %host: !t {plan.memory_space = #plan.memory_space<host>, pliant.name = "sizes",
                                plan.value_bounds = [array<i64: 1, 1>, array<i64: 2, 2>, array<i64: 3, 4>]},
                     %plain: !t) -> !t {
  %0 = graph.map add %plain, %host : (!t, !t) -> !t
  %1 = graph.map mul %0, %device : (!t, !t) -> !t
  %2 = graph.map sub %1, %host : (!t, !t) -> !t
  return %2 : !t
}

// -----

// A mark is kept, and brings its space. Pinned memory is not the space `host`. Given bounds stand in for an option.
// CHECK-LABEL: func.func @marked(%arg0: !graph.tensor<i64[1]> {plan.memory_space = #plan.memory_space<host>, tensorrt.host_tensor}
// CHECK:       func.func @tensorrt_cluster(
// CHECK-SAME:  {plan.memory_space = #plan.memory_space<host_pinned>, plan.shape_bounds = [array<i64: 1>, array<i64: 5>, array<i64: 9>], pliant.name = "arg1"},
// CHECK-SAME:  {plan.memory_space = #plan.memory_space<host>, pliant.name = "arg0", tensorrt.host_tensor})
!one = !graph.tensor<i64[1]>
!many = !graph.tensor<i64["n"]>
func.func @marked(%marked: !one {tensorrt.host_tensor},
                  %x: !many {plan.memory_space = #plan.memory_space<host_pinned>,
                             plan.shape_bounds = [array<i64: 1>, array<i64: 5>, array<i64: 9>]}) -> !many {
  %0 = graph.map neg %x : (!many) -> !many
  %1 = graph.broadcast %marked : (!one) -> !many
  %2 = graph.map add %0, %1 : (!many, !many) -> !many
  return %2 : !many
}

// -----

// What the host function computes has no argument's attributes. All the clusters share one module.
// CHECK-LABEL: func.func @first
// CHECK:       %[[BEFORE:.*]] = tensorrt.call @trt_engines::@tensorrt_cluster(%arg0)
// CHECK:       %[[HOST:.*]] = graph.map rem %[[BEFORE]], %arg0
// CHECK:       tensorrt.call @trt_engines::@tensorrt_cluster_1(%[[HOST]], %[[BEFORE]])
// CHECK-LABEL: func.func @second
// CHECK:       tensorrt.call @trt_engines::@tensorrt_cluster_2(%arg0)
// CHECK:       tensorrt.module @trt_engines
// CHECK-NEXT:  func.func @tensorrt_cluster({{.*}} tensorrt.host_tensor
// CHECK:       func.func @tensorrt_cluster_1(%arg0: !graph.tensor<i32[2]> {plan.memory_space = #plan.memory_space<device>, pliant.name = "value"}, %arg1: !graph.tensor<i32[2]> {plan.memory_space = #plan.memory_space<device>, pliant.name = "value_2"})
// CHECK-NEXT:  graph.map add
// CHECK-NOT:   tensorrt.module
// CHECK:       func.func @tensorrt_cluster_2(
!t = !graph.tensor<i32[2]>
func.func @first(%x: !t {plan.memory_space = #plan.memory_space<host>}) -> !t {
  %0 = graph.map neg %x : (!t) -> !t
  %1 = graph.map rem %0, %x : (!t, !t) -> !t
  %2 = graph.map add %1, %0 : (!t, !t) -> !t
  return %2 : !t
}
func.func @second(%x: !t) -> !t {
  %0 = graph.map abs %x : (!t) -> !t
  return %0 : !t
}

// -----

!t = !graph.tensor<i32[2]>
// expected-error @below {{argument 0 ('arg0') of @conflict is marked tensorrt.host_tensor, but its plan.memory_space is device}}
module {
  func.func @conflict(%x: !t {plan.memory_space = #plan.memory_space<device>, tensorrt.host_tensor}) -> !t {
    %0 = graph.map abs %x : (!t) -> !t
    return %0 : !t
  }
}
