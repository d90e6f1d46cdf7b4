// The ops in which data says where elements go. `node` names the op in the error for a bad index.
#pragma once

#include "compiler/interpret/Storage.h"

namespace pliant::interpreter {

Array gather(const Array &input, ArrayRef<Array> indices, ArrayRef<int64_t> sources, ArrayRef<int64_t> shape,
             const std::string &node);
Array scatter(const Array &input, const Array &updates, ArrayRef<Array> indices, ArrayRef<int64_t> sources,
              std::optional<graph::Combiner> combiner, const std::string &node);
Array sort(const Array &input, int64_t axis, bool descending, ArrayRef<int64_t> shape);
Array forest(graph::Combiner combiner, const Array &keys, const Array &nodes, const Array &roots, const Array &values);

} // namespace pliant::interpreter
