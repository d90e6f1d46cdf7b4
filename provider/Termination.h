// Lets a run see RunOptions' `terminate` while it is inside a part. ONNX Runtime itself looks only between nodes.
#pragma once

#include "provider/Abi.h"

namespace pliant::provider {

/// The options of the run that this thread is starting, or null when that has ended.
void noteRunOptions(const OrtRunOptions *options);

/// For pliant_run_options: the `context` for this thread's run, which is null if it has none, and `is_cancelled`.
void *terminationFlag();
int isTerminated(void *flag);

} // namespace pliant::provider
