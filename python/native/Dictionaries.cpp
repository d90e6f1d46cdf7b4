// A ZipMap's dictionaries. Made in Python, they would take several times as long as a small classifier does.
#include "python/native/Support.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

namespace pliant::python {
namespace {

using Scores = nb::ndarray<const float, nb::ndim<2>, nb::device::cpu>;

/// Each key comes with its column.
nb::list dictionaries(const Scores &scores, const std::vector<std::pair<nb::object, size_t>> &columns) {
  // Copying a dictionary that has the keys is quicker than growing one.
  nb::dict blank;
  for (const auto &[key, column] : columns) {
    if (column >= scores.shape(1))
      raise("ArtifactError", "an output has more keys than columns");
    blank[key] = nb::none();
  }
  nb::list rows;
  for (size_t row = 0; row < scores.shape(0); ++row) {
    auto made = nb::steal<nb::dict>(PyDict_Copy(blank.ptr()));
    if (!made.is_valid())
      throw nb::python_error();
    for (const auto &[key, column] : columns)
      made[key] = nb::float_(scores(row, column));
    rows.append(made);
  }
  return rows;
}

} // namespace

void bindDictionaries(nb::module_ &module) { module.def("dictionaries", dictionaries); }

} // namespace pliant::python
