// The compiler's own CompilationInfo, for Python.
#include "compiler/config/CompilationInfo.h"
#include "compiler/support/Error.h"
#include "python/native/Support.h"

#include <nanobind/operators.h>
#include <nanobind/stl/string.h>

namespace pliant::python {

void bindConfig(nb::module_ &module) {
  nb::class_<CompilationInfo>(module, "CompilationInfo", "Every choice that the generator of one kernel makes.")
      .def_static(
          "parse",
          [](const std::string &text) {
            try {
              return CompilationInfo::parse(text);
            } catch (const CompileError &error) {
              raise("CompileError", error.what());
            }
          },
          nb::arg("text"), "Reads a `compilation_info` as `inspect` prints it.")
      .def("__str__", &CompilationInfo::str)
      .def("__repr__", &CompilationInfo::str)
      .def(nb::self == nb::self); // NOLINT(misc-redundant-expression): this is how nanobind names an operator.
}

} // namespace pliant::python
