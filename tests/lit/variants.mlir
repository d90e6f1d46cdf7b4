// RUN: pliant-opt %s --split-input-file --verify-diagnostics

#loops = #pliant.compilation_info<lowering_config = {register_tile = [1], cache_tile = [1, 64]}, translation_info = {generator = loops, vector_width = 8}>
func.func private @f(%x: !graph.tensor<f32["n"]>) -> !graph.tensor<f32["n"]> { return %x : !graph.tensor<f32["n"]> }
pliant.variant @f on "cpu:x86-64-v4" when <["n - 8"]> #loops
pliant.variant @f on "cpu:x86-64-v4" when <[0]> #loops
// expected-error @+1 {{needs 0 for its guard, as the last variant for its target}}
pliant.variant @f on "cpu:x86-64-v3" when <["n - 8"]> #loops

// -----

#sequential = #pliant.compilation_info<lowering_config = {}, translation_info = {generator = sequential}>
func.func private @f()
func.func private @g()
// expected-error @+1 {{needs to follow its function}}
pliant.variant @f on "cpu:x86-64-v3" when <[0]> #sequential

// -----

#sequential = #pliant.compilation_info<lowering_config = {}, translation_info = {generator = sequential}>
func.func private @f()
// expected-error @+1 {{needs sizes whose symbols its function has}}
pliant.variant @f on "cpu:x86-64-v3" when <["m"]> #sequential
pliant.variant @f on "cpu:x86-64-v3" when <[0]> #sequential

// -----

#sequential = #pliant.compilation_info<lowering_config = {}, translation_info = {generator = sequential}>
func.func private @f()
// expected-error @+1 {{needs all of entry, tasks, cycles, scratch, buffers and sizes, or none}}
pliant.variant @f on "cpu:x86-64-v3" when <[0]> #sequential {entry = "f.0"}

// -----

#sequential = #pliant.compilation_info<lowering_config = {}, translation_info = {generator = sequential}>
#one = #graph.dims<[1]>
func.func private @f()
// expected-error @+1 {{needs buffers that a launch of its function has}}
pliant.variant @f on "cpu:x86-64-v3" when <[0]> #sequential
    {entry = "f.0", tasks = #one, cycles = #one, scratch = #one, sizes = #one, buffers = array<i64: 1>}
