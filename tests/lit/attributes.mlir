// RUN: pliant-opt %s --split-input-file --verify-diagnostics

!t = !graph.tensor<f32["past", 2]>
module attributes {pliant.stage = "import", plan.unpinned = "cuda", other.note = 1} {
  func.func @main(%cache: !t {pliant.name = "cache"}, %length: !graph.tensor<i64["past", 0]>,
                  %last: !graph.tensor<i64["n", 0]> {pliant.last_positions})
      -> (!t {pliant.feeds = #pliant.state<input = 0, axis = 0, length = 1>}) {
    %0 = graph.map exp %cache {plan.pin = "cpu"} : (!t) -> !t
    return %0 : !t
  }
}

// -----

// expected-error @below {{there is no attribute 'pliant.stages'; the nearest is 'pliant.stage'}}
module attributes {pliant.stages = "import"} {}

// -----

// expected-error @below {{there is no attribute 'tensorrt.host'}}
func.func private @unknown(f32 {tensorrt.host})

// -----

// expected-error @below {{pliant.targets must be an array of strings}}
module attributes {pliant.targets = ["cpu", 1]} {}

// -----

// expected-error @below {{pliant.stage does not belong on func.func}}
func.func private @misplaced() attributes {pliant.stage = "plan"}

// -----

// expected-error @below {{pliant.packed does not belong on a result of func.func}}
func.func private @result() -> (f32 {pliant.packed = 0})

// -----

func.func @pin(%a: !graph.tensor<f32[2]>) {
  // expected-error @below {{plan.pin must be the name of a device}}
  %0 = graph.map exp %a {plan.pin = "gpu"} : (!graph.tensor<f32[2]>) -> !graph.tensor<f32[2]>
  return
}

// -----

// expected-error @below {{pliant.feeds must be a #pliant.state}}
func.func private @kind(f32) -> (f32 {pliant.feeds = 0})

// -----

// expected-error @below {{pliant.feeds names an input that does not exist}}
func.func private @state(f32) -> (f32 {pliant.feeds = #pliant.state<input = 0, axis = 0, length = 1>})
