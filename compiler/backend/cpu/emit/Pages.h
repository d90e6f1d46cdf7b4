// Finding the elements of a graph.pages.
#pragma once

#include "compiler/backend/cpu/emit/Kernel.h"

namespace pliant::cpu {

/// How many positions the cache has dropped.
Dim droppedBy(Kernel &kernel, graph::PagesOp op);

/// Where an element lies: a buffer and an offset. A page is looked up only once in the emitter's present scope.
std::pair<Buffer, Dim> placeInPages(Kernel &kernel, graph::PagesOp op, ArrayRef<Dim> index);

} // namespace pliant::cpu
