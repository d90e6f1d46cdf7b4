#pragma once

#include "compiler/backend/cpu/emit/Formula.h"
#include "compiler/backend/cpu/emit/Kernel.h"

namespace pliant::cpu {

/// The f32 that the code in the lowest bits of each i32 stands for, before its zero point and scale.
formula::Lanes valueOfCode(const Kernel &kernel, graph::UnpackOp op, formula::Lanes words);

} // namespace pliant::cpu
