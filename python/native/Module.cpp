// pliant._native. Paths and option texts arrive as bytes, as os.fsencode gives them.
#include "compiler/config/Providers.h"
#include "python/native/Support.h"
#include "runtime/format/Container.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <cstring>

namespace pliant::python {
namespace {

const char *pathOf(const nb::bytes &path) {
  if (std::strlen(path.c_str()) != path.size())
    raise("UsageError", "the path has a null character in it");
  return path.c_str();
}

void bindArtifact(nb::module_ &module) {
  const auto open = [](Artifact *self, const nb::bytes &path, bool mapsFile) {
    const auto function = mapsFile ? pliant_artifact_map : pliant_artifact_open;
    pliant_artifact *artifact = nullptr;
    check(withoutGil([&, name = pathOf(path)] { return function(name, &artifact); }));
    new (self) Artifact{{artifact, pliant_artifact_destroy}};
  };
  const auto save = [](const Artifact &self, const nb::bytes &path) {
    check(withoutGil([&, name = pathOf(path)] { return pliant_artifact_save(self.handle.get(), name); }));
  };
  const auto description = [](const Artifact &self) { return pliant_artifact_description(self.handle.get()); };
  const auto data = [](const Artifact &self) {
    size_t size = 0;
    const void *start = pliant_artifact_data(self.handle.get(), &size);
    return nb::bytes(start, size);
  };
  nb::class_<Artifact>(module, "Artifact", nb::is_weak_referenceable())
      .def("__init__", open, nb::arg("path"), nb::arg("map_file") = false)
      .def("data", data)
      .def("save", save)
      .def("description", description);
}

void bindOptions(nb::module_ &module) {
  const auto check = [](const Option &self, const nb::bytes &text) {
    CompileOptions options;
    raisingCompileErrors([&] { self.apply(options, {text.c_str(), text.size()}); });
  };
  nb::class_<Option>(module, "Option")
      .def(nb::new_([](std::string_view name) {
        return raisingCompileErrors([&] { return new Option(findPythonOption(name)); });
      }))
      .def_ro("flag", &Option::flag)
      .def_ro("value_name", &Option::valueName)
      .def_ro("repeatable", &Option::repeatable)
      .def("check", check);
}

} // namespace
} // namespace pliant::python

NB_MODULE(_native, module) {
  nanobind::set_leak_warnings(false); // A model may well live until the interpreter exits.
  module.attr("version") = pliant_version_string();
  module.attr("magic") = nanobind::bytes(pliant::format::kMagic.data(), pliant::format::kMagic.size());
  pliant::python::bindArtifact(module);
  pliant::python::bindConfig(module);
  pliant::python::bindDictionaries(module);
  pliant::python::bindOptions(module);
  pliant::python::bindRunner(module);
}
