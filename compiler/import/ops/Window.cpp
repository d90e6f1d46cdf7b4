#include "compiler/import/ops/Window.h"

namespace pliant::importer {

Axes boundedList(Node &node, StringRef attribute, size_t count, int64_t least, Axes byDefault) {
  Axes values = node.integers(attribute, byDefault);
  if (values.size() != count || llvm::any_of(values, [&](int64_t v) { return v < least || v > kLongestWindow; }))
    refuse("its attribute '", attribute, "' must be ", std::to_string(count), " numbers from ", least, " to ",
           kLongestWindow, ", not ", Shape(ArrayRef(values)));
  return values;
}

Window::Window(Node &node, Tensor x, const Axes &defaultTaps)
    : rank(x.expectRankAtLeast(3).rank() - 2), taps(boundedList(node, "kernel_shape", rank, 1, defaultTaps)),
      strides(boundedList(node, "strides", rank, 1, Axes(rank, 1))),
      dilations(boundedList(node, "dilations", rank, 1, Axes(rank, 1))), extents(ArrayRef(taps)),
      padding(node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})) {
  Axes pads = boundedList(node, "pads", 2 * rank, 0, Axes(2 * rank, 0));
  if (padding != "NOTSET" && llvm::any_of(pads, [](int64_t pad) { return pad != 0; }))
    refuse("has both 'pads' and 'auto_pad'");
  low.assign(pads.begin(), pads.begin() + rank);
  high.assign(pads.begin() + rank, pads.end());
}

void Window::sharePadding(int64_t axis, Dim total) {
  low[axis] = padding == "SAME_UPPER" ? floorDiv(total, 2) : ceilDiv(total, 2);
  high[axis] = total - low[axis];
}

Shape Window::slideOver(Tensor x, bool roundUp) {
  Shape sizes;
  for (int64_t axis : llvm::seq(rank)) {
    Dim length = x.size(axis + 2), stride = strides[axis];
    if (keepsSize()) {
      sizes.push_back(ceilDiv(length, stride));
      sharePadding(axis, max((sizes.back() - 1) * stride + span(axis) - length, 0));
      continue;
    }
    Dim room = length + low[axis] + high[axis] - span(axis), size = floorDiv(room, stride) + 1;
    // Rounding up adds a last window, unless that would start in the padding.
    if (roundUp)
      size = max(ceilDiv(room, stride), min(ceilDiv(room, stride) + 1, ceilDiv(length + low[axis], stride)));
    bool fitsOneElement = provablyLessEqual(span(axis), 1 + low[axis] + high[axis]);
    if (!fitsOneElement)
      x.emitter().require(size - min(length, 1), "a window of ", span(axis), " does not fit in axis ", axis + 2, " of ",
                          x.shape());
    sizes.push_back(max(size, 0));
  }
  return sizes;
}

Tensor Window::reach(Emitter &emitter, int64_t axis, Dim size) const {
  return arange(emitter, size).unsqueeze(1) * Dim(strides[axis]) + arange(emitter, taps[axis]) * Dim(dilations[axis]) -
         low[axis];
}

} // namespace pliant::importer
