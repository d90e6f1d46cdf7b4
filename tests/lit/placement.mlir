// DEFINE: %{lower} = pliant-opt %s --pliant-task-graph-to-executable
// RUN: %{lower}='target=cpu,opencl place=*=opencl' | FileCheck %s --check-prefix=DEVICE --implicit-check-not=cpu:
// RUN: %{lower}='target=opencl,cpu place=*=opencl' | FileCheck %s --check-prefix=DEVICE --implicit-check-not=cpu:
// RUN: %{lower}='target=cpu,opencl place=*=cpu' | FileCheck %s --check-prefix=HOST --implicit-check-not=gpu_ --implicit-check-not=plan.device
// RUN: %{lower}='target=opencl,cpu place=*=cpu' | FileCheck %s --check-prefix=HOST --implicit-check-not=gpu_ --implicit-check-not=plan.device
// RUN: %{lower}='target=cpu,opencl place=second=cpu' | FileCheck %s --check-prefix=SPLIT
// RUN: %{lower}='target=opencl,cpu place=second=cpu' | FileCheck %s --check-prefix=SPLIT
// RUN: pliant-opt %s --pliant-stage-plan='target=cpu,opencl place=second=cpu' | FileCheck %s --check-prefix=PLAN

// The CPU's target is named once, for the host program. No kernel has it, and there is no module of CPU code.
// DEVICE:      module attributes {{.*}} pliant.targets = ["cpu:
// DEVICE:      func.func private @matmul_0{{.*}} {plan.device = "opencl"
// DEVICE:      pliant.variant @matmul_0 on "opencl"
// DEVICE-SAME: generator = gpu_contraction, vector_width = 1, workgroup_size = 256
// DEVICE-SAME: source = "KERNEL(256) pliant_matmul_0_0
// DEVICE-NOT:  func.func

// HOST: pliant.variant @matmul_0 on "cpu:{{.*}}{generator = contraction
// HOST: module @"cpu:

// One operator with one shape is two functions.
// SPLIT: func.func private @matmul_0{{.*}} {plan.device = "opencl"
// SPLIT: pliant.variant @matmul_0 on "opencl"{{.*}}{generator = gpu_contraction
// SPLIT: pliant.variant @matmul_1 on "cpu:{{.*}}{generator = contraction
// SPLIT:     module @"cpu:
// SPLIT-NOT: @matmul_0
// SPLIT:     func.func @matmul_1.0

// PLAN:     func.func @main(%arg0: {{.*}} {plan.memory_space = #plan.memory_space<host>
// PLAN:     %[[W:.*]] = graph.constant
// PLAN:     %[[X:.*]] = plan.transfer %arg0 {plan.device = "opencl", plan.memory_space = #plan.memory_space<device>, plan.name = "x"}
// PLAN:     %[[UPLOADED:.*]] = plan.upload %[[W]] {plan.device = "opencl", plan.memory_space = #plan.memory_space<device>}
// PLAN:     %[[FIRST:.*]] = call @matmul_0(%[[X]], %[[UPLOADED]]) {plan.boundary = "its reader runs on another device", plan.device = "opencl", plan.memory_space = #plan.memory_space<device>}
// PLAN:     %[[BACK:.*]] = plan.transfer %[[FIRST]] {plan.device = "cpu", plan.memory_space = #plan.memory_space<host>
// PLAN:     call @matmul_1(%[[BACK]], %[[W]]) {plan.boundary = "it is an output of the model", plan.device = "cpu", plan.memory_space = #plan.memory_space<host>}
// PLAN-NOT: plan.transfer
!t = !graph.tensor<f32[32, 32]>
func.func @main(%x: !t {pliant.name = "x"}) -> (!t {pliant.name = "y"}) {
  %w = graph.constant(#graph.weight<"weights.bin", 0, 0>) : <f32[32, 32]>
  %first = graph.matmul %x, %w : (!t, !t) -> !t loc("first"("MatMul"))
  %second = graph.matmul %first, %w : (!t, !t) -> !t loc("second"("MatMul"))
  return %second : !t
}
