// The reference meaning of `graph.map`.
#pragma once

#include "compiler/interpret/Storage.h"

namespace pliant::interpreter {

/// `element` is the result's element type.
Array map(graph::Function function, ArrayRef<Array> inputs, Type element);

} // namespace pliant::interpreter
