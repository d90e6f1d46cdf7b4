// RUN: pliant-opt %s --split-input-file --pliant-page-caches | FileCheck %s

// CHECK-LABEL: func.func @main
// CHECK-SAME:    %[[TABLE:[a-z0-9]*]]: !graph.tensor<i64["past.pages"]> {pliant.name = "past.pages", pliant.page_table}
// CHECK-SAME:    #pliant.state<input = 0, axis = 0, length = 1, window = 8, table = 2>
// CHECK-NEXT:    %[[PAGES:.*]] = graph.pages %arg0 by %[[TABLE]] along 0 {slides}
// CHECK-NEXT:    graph.slice %[[PAGES]]
!room = !graph.tensor<f32["room", 4]>
!used = !graph.tensor<f32["past", 4]>
func.func @main(%cache: !room, %length: !graph.tensor<i64["past", 0]>)
    -> (!used {pliant.feeds = #pliant.state<input = 0, axis = 0, length = 1, window = 8>}) {
  %0 = graph.slice %cache from <[0, 0]> by <[1, 1]> : (!room) -> !used
  return %0 : !used
}

// -----

// An accelerator needs the cache in one piece.
// CHECK-LABEL: func.func @main
// CHECK-NOT:     pages
!room = !graph.tensor<f32["room", 4]>
!used = !graph.tensor<f32["past", 4]>
func.func @main(%cache: !room, %length: !graph.tensor<i64["past", 0]>)
    -> (!used {pliant.feeds = #pliant.state<input = 0, axis = 0, length = 1>}) {
  %0 = graph.slice %cache from <[0, 0]> by <[1, 1]> {plan.device = "opencl"} : (!room) -> !used
  return %0 : !used
}
