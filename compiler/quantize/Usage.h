// What the samples show of a layer's inputs.
#pragma once

#include "compiler/support/Npy.h"

#include <optional>

namespace pliant::quantize {

/// A ui8 stands for `(code - zero) * scale`.
struct Grid {
  float scale = 1;
  int zero = 0;
};

/// Counts floats by their upper 16 bits, so it needs no range beforehand.
class Histogram {
public:
  void add(std::span<const float> values);
  /// The grid on which rounding and clipping together cost the least squared error. None if only zeros were seen.
  std::optional<Grid> bestGrid() const;

private:
  std::vector<uint64_t> counts;
};

/// Sums over the rows of a tensor whose channels are last. Rows that are not finite are left out.
class Channels {
public:
  void add(std::span<const float> values, int64_t channels);
  /// These are empty until a row has been added.
  std::vector<float> means() const;
  /// The mean square of each channel, which is about 1 on average and never 0. Every row counts alike, since language
  /// models have a few that are a thousand times as large as the rest.
  std::vector<float> importance() const;

private:
  std::vector<double> sums, shares;
  int64_t rows = 0;
};

struct Usage {
  Channels channels;
  Histogram input, shortcut; ///< Only for convolutions.
};

} // namespace pliant::quantize
