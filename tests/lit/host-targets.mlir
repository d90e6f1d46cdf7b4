// RUN: pliant-opt %s --pliant-task-graph-to-executable=target=cpu:x86-64-v3,cpu:aarch64 -o %t
// RUN: FileCheck %s --check-prefix=HOST < %t
// RUN: pliant-opt %t --pliant-host-to-emitc | FileCheck %s --check-prefix=EMITC
// RUN: pliant-opt %t --pliant-host-to-llvm | FileCheck %s --check-prefix=LLVM

// One host program, and each target has code of its own width.
// HOST:      pliant.targets = ["cpu:x86-64-v3", "cpu:aarch64"]
// HOST:      pliant.launch
// HOST-NOT:  pliant.launch
// HOST:      module @"cpu:x86-64-v3"
// HOST:      math.sqrt {{.*}} : vector<8xf32>
// HOST:      module @"cpu:aarch64"
// HOST:      math.sqrt {{.*}} : vector<4xf32>

// EMITC:     emitc.func @launch0_
// EMITC:     literal "pliant_cpu_x86_64_v3_{{.*}}_0"
// EMITC:     call_opaque "pliant_launch"
// EMITC:     emitc.func @pliant_cpu_x86_64_v3
// EMITC:     call_opaque "pliant_output"
// EMITC:     literal "pliant_cpu_aarch64_{{.*}}_1"
// EMITC:     emitc.func @pliant_cpu_aarch64

// LLVM:      llvm.func internal @launch0_
// LLVM:      llvm.call @pliant_launch
// LLVM:      llvm.func @pliant_cpu_x86_64_v3(
// LLVM:      llvm.call @pliant_output
// LLVM:      llvm.func @pliant_cpu_aarch64(
!t = !graph.tensor<f32["n"]>
func.func @main(%x: !t {pliant.name = "x"}) -> (!t {pliant.name = "y"}) {
  %y = graph.map sqrt %x : (!t) -> !t
  return %y : !t
}
