#pragma once

#include "compiler/engine/Clusters.h"

namespace pliant {

/// An engine does not report an index that is out of range. So the cluster is made to give the least and greatest index
/// of each gather too, and the host to check them straight after the call. `count` numbers the symbols for that.
void addIndexChecks(Cluster &cluster, int64_t &count);

} // namespace pliant
