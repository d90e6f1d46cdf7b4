// The compiler's own CompilationInfo and its parts, for Python. They are immutable, and enums are their words.
#include "compiler/config/CompilationInfo.h"
#include "compiler/support/Spelling.h"
#include "python/native/Support.h"

#include <nanobind/operators.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace pliant::python {
namespace {

nb::object toPython(int64_t value) { return nb::int_(value); }
nb::object toPython(const std::vector<int64_t> &values) { return nb::tuple(nb::cast(values)); }
nb::object toPython(const std::string &word) { return nb::cast(word); }
nb::object toPython(auto value) { return nb::cast(wordFor(value)); }

template <typename Value>
void assign(Value &field, const std::string &name, nb::handle given) {
  if constexpr (std::is_enum_v<Value>) {
    const Words known = wordsOf(field);
    const std::vector<std::string> words(known.begin(), known.end());
    const std::string word = nb::str(given).c_str();
    const auto found = std::ranges::find(words, word);
    if (found == words.end())
      raise("CompileError", noSuchName(name, word, words));
    field = static_cast<Value>(found - words.begin());
  } else if (!nb::try_cast(given, field)) {
    const char *kind = std::is_integral_v<Value>            ? "an integer"
                       : std::is_same_v<Value, std::string> ? "a string"
                                                            : "a list of integers";
    throw nb::type_error((name + " must be " + kind).c_str());
  }
}

/// With the fields that the arguments give, by position or by name.
template <typename Record>
Record replaced(Record record, const nb::args &positional, const nb::kwargs &named) {
  std::vector<std::string> names;
  forEachField(&record, [&](const char *name, auto member) {
    const bool hasPosition = names.size() < positional.size();
    if (hasPosition && named.contains(name))
      throw nb::type_error((name + std::string(" is given twice")).c_str());
    if (hasPosition || named.contains(name))
      assign(record.*member, name, hasPosition ? positional[names.size()] : nb::object(named[name]));
    names.emplace_back(name);
  });
  if (positional.size() > names.size())
    throw nb::type_error("there are more arguments than fields");
  for (const auto &[key, value] : named)
    if (const std::string name = nb::str(key).c_str(); std::ranges::find(names, name) == names.end())
      throw nb::type_error(noSuchName("field", name, names).c_str());
  return record;
}

template <typename Record>
nb::class_<Record> bindValue(nb::module_ &module, const char *name, const char *summary) {
  const auto parse = [](const std::string &text) { return raisingCompileErrors([&] { return Record::parse(text); }); };
  return nb::class_<Record>(module, name, summary)
      .def_static("parse", parse, nb::arg("text"), "Reads what `str` gives.")
      .def("__str__", &Record::str)
      .def("__repr__", &Record::str)
      .def(nb::self == nb::self) // NOLINT(misc-redundant-expression): this is how nanobind names an operator.
      .def("__hash__", [](const Record &self) { return nb::hash(nb::cast(self.str())); })
      .def("__getstate__", &Record::str)
      .def("__setstate__", [parse](Record *self, const std::string &text) { new (self) Record(parse(text)); });
}

template <typename Record>
void bindPart(nb::module_ &module, const char *name, const char *summary) {
  nb::class_<Record> type = bindValue<Record>(module, name, summary);
  type.def("__init__", [](Record *self, const nb::args &positional, const nb::kwargs &named) {
    new (self) Record(replaced(Record(), positional, named));
  });
  type.def(
      "replace",
      [](const Record &self, const nb::kwargs &named) {
        return replaced(self, nb::borrow<nb::args>(nb::tuple()), named);
      },
      "A copy with these fields changed.");
  forEachField(static_cast<Record *>(nullptr), [&](const char *field, auto member) {
    type.def_prop_ro(field, [member](const Record &self) { return toPython(self.*member); });
  });
}

} // namespace

void bindConfig(nb::module_ &module) {
  bindPart<LoweringConfig>(module, "LoweringConfig", "How a kernel's loops are tiled, ordered and fed.");
  bindPart<TranslationInfo>(module, "TranslationInfo", "Which generator writes a kernel, and how it is launched.");
  const auto create = [](CompilationInfo *self, const LoweringConfig &lowering, const TranslationInfo &translation) {
    const CompilationInfo info{lowering, translation};
    raisingCompileErrors([&] { info.validate(); });
    new (self) CompilationInfo(info);
  };
  bindValue<CompilationInfo>(module, "CompilationInfo", "Every choice that the generator of one kernel makes.")
      .def("__init__", create, nb::arg("lowering_config"), nb::arg("translation_info"))
      .def_ro("lowering_config", &CompilationInfo::lowering)
      .def_ro("translation_info", &CompilationInfo::translation);
}

} // namespace pliant::python
