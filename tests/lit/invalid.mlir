// RUN: pliant-opt %s --split-input-file --verify-diagnostics

func.func @shapes(%a: !graph.tensor<f32["m"]>, %b: !graph.tensor<f32["n"]>) {
  // expected-error @below {{needs operands of its result's shape}}
  %0 = graph.map add %a, %b : (!graph.tensor<f32["m"]>, !graph.tensor<f32["n"]>) -> !graph.tensor<f32["m"]>
  return
}

// -----

func.func @element(%a: !graph.tensor<i32[2]>) {
  // expected-error @below {{is not defined on 'i32'}}
  %0 = graph.map exp %a : (!graph.tensor<i32[2]>) -> !graph.tensor<i32[2]>
  return
}

// -----

func.func @depth(%a: !graph.tensor<f32[2, "k"]>) {
  // expected-error @below {{needs [batch..., m, k] and [batch..., k, n]}}
  %0 = graph.matmul %a, %a : (!graph.tensor<f32[2, "k"]>, !graph.tensor<f32[2, "k"]>) -> !graph.tensor<f32[2, "k"]>
  return
}

// -----

func.func @permutation(%a: !graph.tensor<f32[2, 2]>) {
  // expected-error @below {{needs a permutation of its input's shape}}
  %0 = graph.transpose %a [1, 1] : (!graph.tensor<f32[2, 2]>) -> !graph.tensor<f32[2, 2]>
  return
}

// -----

// expected-error @below {{'n +' is not a size}}
func.func private @size(!graph.tensor<f32["n +"]>)

// -----

func.func private @tile() attributes {
  // expected-error @below {{register_tile is [99, 4], but this generator takes sizes from 1 up to}}
  info = #pliant.compilation_info<lowering_config = {register_tile = [99, 4], cache_tile = [8, 8]}, translation_info = {generator = contraction, vector_width = 16}>
}

// -----

!s = !graph.tensor<f32[2, 2]>
!i = !graph.tensor<i64[2, 2]>
!b = !graph.tensor<i1[2, 2]>
func.func @ranges(%a: !s, %bound: !i, %visible: !b) {
  // expected-error @below {{needs an i64 `first` and `end` for each query}}
  %0 = graph.attention %a, %a from %bound to %bound where %visible : (!s, !s, !i, !i, !b) -> !s
  return
}
