// RUN: rm -rf %t && split-file %s %t
// DEFINE: %{resume} = not pliant compile -o %t/out --stop-after host
// RUN: %{resume} %t/foreign.mlir 2>&1 | FileCheck %s --check-prefix=FOREIGN
// RUN: %{resume} %t/unfused.mlir 2>&1 | FileCheck %s --check-prefix=UNFUSED
// RUN: %{resume} %t/nested.mlir 2>&1 | FileCheck %s --check-prefix=NESTED
// RUN: sed 's/"plan"/"configure"/' %t/planned.mlir > %t/a.mlir
// RUN: %{resume} %t/a.mlir 2>&1 | FileCheck %s --check-prefix=TARGETS
// RUN: sed 's/"plan"/"configure", pliant.targets = ["cpu:x86-64-v3"]/' %t/planned.mlir > %t/b.mlir
// RUN: %{resume} %t/b.mlir 2>&1 | FileCheck %s --check-prefix=VARIANT
// RUN: pliant compile %t/planned.mlir --stop-after configure -o %t/configured.mlir
// RUN: sed 's/stage = "configure"/stage = "kernel"/' %t/configured.mlir > %t/c.mlir
// RUN: %{resume} %t/c.mlir 2>&1 | FileCheck %s --check-prefix=CODE
// RUN: pliant compile %t/configured.mlir --stop-after kernel -o %t/generated.mlir
// RUN: sed 's/stage = "kernel"/stage = "host"/' %t/generated.mlir > %t/d.mlir
// RUN: %{resume} %t/d.mlir 2>&1 | FileCheck %s --check-prefix=CALL

// FOREIGN: foreign.mlir is not legal after the stage 'import': a builtin.unrealized_conversion_cast in @main, {{.*}} is not Pliant's to compile
// UNFUSED: after the stage 'plan': a graph.map in @main, from Exp (node 'grow'), is in no kernel
// NESTED:  after the stage 'plan': a func.call in @map_0, {{.*}} cannot be part of a kernel
// TARGETS: after the stage 'configure': the module has no pliant.targets
// VARIANT: after the stage 'configure': @map_0 has no variant
// CODE:    after the stage 'kernel': @map_0 has a variant without code
// CALL:    after the stage 'host': a func.call in @main, {{.*}} has no buffer to write to

//--- foreign.mlir
!t = !graph.tensor<f32[4]>
func.func @main(%x: !t) -> !t {
  %0 = builtin.unrealized_conversion_cast %x : !t to !t
  return %0 : !t
}

//--- unfused.mlir
!t = !graph.tensor<f32[4]>
module attributes {pliant.stage = "plan"} {
  func.func @main(%x: !t) -> !t {
    %0 = graph.map exp %x : (!t) -> !t loc("grow"("Exp"))
    return %0 : !t
  }
}

//--- nested.mlir
!t = !graph.tensor<f32[4]>
module attributes {pliant.stage = "plan"} {
  func.func @main(%x: !t) -> !t {
    return %x : !t
  }
  func.func private @map_0(%x: !t) -> !t {
    %0 = call @map_0(%x) : (!t) -> !t
    return %0 : !t
  }
}

//--- planned.mlir
!t = !graph.tensor<f32[4]>
module attributes {pliant.stage = "plan"} {
  func.func @main(%x: !t) -> !t {
    %0 = call @map_0(%x) : (!t) -> !t
    return %0 : !t
  }
  func.func private @map_0(%x: !t) -> !t {
    %0 = graph.map exp %x : (!t) -> !t
    return %0 : !t
  }
}
