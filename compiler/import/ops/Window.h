// What the operators share that slide a window over the spatial axes of [n, c, spatial...].
#pragma once

#include "compiler/import/ops/Operators.h"

namespace pliant::importer {

inline constexpr int64_t kLongestWindow = std::numeric_limits<int32_t>::max();

/// An attribute that must be `count` numbers from `least` to kLongestWindow.
Axes boundedList(Node &node, StringRef attribute, size_t count, int64_t least, Axes byDefault);

/// The attributes of a window. Each list has an entry for each spatial axis.
struct Window {
  Window(Node &node, Tensor x, const Axes &defaultTaps = {});

  Dim span(int64_t axis) const { return (extents[axis] - 1) * dilations[axis] + 1; }
  bool keepsSize() const { return padding.starts_with("SAME"); }
  void sharePadding(int64_t axis, Dim total);
  /// The spatial sizes of the result. Settles the padding, if that is automatic.
  Shape slideOver(Tensor x, bool roundUp);
  /// [size, taps]: where along a spatial axis each tap of each window lies. That may be in the padding.
  Tensor reach(Emitter &emitter, int64_t axis, Dim size) const;

  int64_t rank;
  Axes taps, strides, dilations;
  Shape extents; ///< `taps`, unless a convolution puts sizes here that only a run can tell.
  StringRef padding;
  Shape low, high;
};

/// For a filter with sizes that only a run can tell, which `graph.conv` does not allow. Slides it, as [out, in/groups,
/// taps...], over [n, in, spatial...], and gives [n, sizes..., out].
Tensor slideDynamicFilter(Tensor x, Tensor filter, int64_t groups, const Window &window, const Shape &sizes);

/// What Conv does, with the node's attributes and these operands, which may be integers.
Tensor convolve(Node &node, Tensor x, Tensor filter, std::optional<Tensor> bias);
/// Likewise, MaxPool and AveragePool.
Outputs maxPool(Node &node, Tensor x);
/// With `countsOverhang`, what a rounded-up window covers beyond the padding counts as padding.
Tensor averagePool(Node &node, Tensor x, bool countsOverhang);

} // namespace pliant::importer
