#pragma once

#include "compiler/kernel/Formula.h"
#include "compiler/kernel/Kernel.h"

namespace pliant::kernel {

/// The f32 that the code in the lowest bits of each i32 stands for, before its zero point and scale.
formula::Lanes valueOfCode(const Kernel &kernel, graph::UnpackOp op, formula::Lanes words);

} // namespace pliant::kernel
