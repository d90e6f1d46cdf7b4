// A convolution whose filter has sizes that only a run can tell, which `graph.conv` does not allow.
#pragma once

#include "compiler/import/ops/Window.h"

namespace pliant::importer {

/// Slides `filter`, which is [out, in/groups, taps...], over [n, in, spatial...], and gives [n, sizes..., out]. It
/// gathers what a few taps see, multiplies that by those taps, and repeats; so memory does not grow with the filter.
Tensor slideDynamicFilter(Tensor x, Tensor filter, int64_t groups, const Window &window, const Shape &sizes);

} // namespace pliant::importer
