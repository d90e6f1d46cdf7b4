// RUN: pliant-opt %s --pliant-task-tensorrt-to-executable -o %t
// RUN: FileCheck %s --implicit-check-not=tensorrt.call --implicit-check-not=pliant.launch < %t
// RUN: pliant-opt %t --pliant-host-to-emitc | FileCheck %s --check-prefix=NATIVE
// RUN: pliant-opt %t --pliant-host-to-llvm | FileCheck %s --check-prefix=NATIVE

// CHECK-LABEL: func.func @main
// CHECK:       tensorrt.call_alloc @trt_engines::@tensorrt_cluster(
// CHECK:       tensorrt.module @trt_engines
// CHECK-NEXT:  func.func @tensorrt_cluster(
// CHECK:       graph.gather
// CHECK:       graph.map add

// NATIVE: pliant_transfer
// NATIVE: pliant_call_engine
!data = !graph.tensor<f32[10, 20, 30]>
!at = !graph.tensor<i32[2, 5]>
!index = !graph.tensor<i32[10, 2, 5, 30]>
!out = !graph.tensor<f32[10, 2, 5, 30]>
func.func @main(%data: !data, %at: !at) -> !out {
  %0 = graph.reshape %at : (!at) -> !graph.tensor<i32[1, 2, 5, 1]>
  %1 = graph.broadcast %0 : (!graph.tensor<i32[1, 2, 5, 1]>) -> !index
  %2 = graph.gather %data[%1] [0, -1, 3] : (!data, !index) -> !out
  %3 = graph.map add %2, %2 : (!out, !out) -> !out
  return %3 : !out
}
