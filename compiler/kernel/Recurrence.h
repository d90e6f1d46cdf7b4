#pragma once

#include "compiler/kernel/Kernel.h"

namespace pliant::kernel {

/// For a function that returns a concat of the results of a Recurrence.
Launch generateRecurrence(Kernel &kernel);

} // namespace pliant::kernel
