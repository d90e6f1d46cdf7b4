// What the bindings share: errors, and letting go of the GIL.
#pragma once

#include "compiler/support/Error.h"
#include "pliant/pliant.h"

#include <nanobind/nanobind.h>

#include <memory>
#include <string>

namespace pliant::python {

namespace nb = nanobind;

/// Raises the class of that name in pliant._errors.
[[noreturn]] void raise(const char *className, const std::string &message);

/// Raises the error that belongs to a status of the C API, if any.
void check(pliant_status status);

template <typename Body>
auto raisingCompileErrors(Body body) {
  try {
    return body();
  } catch (const CompileError &error) {
    raise("CompileError", error.what());
  }
}

void retakeGil(PyThreadState *state);

/// Makes a call to the C API, during which other Python threads run.
template <typename Call>
pliant_status withoutGil(Call call) {
  PyThreadState *state = PyEval_SaveThread();
  const pliant_status status = call();
  retakeGil(state);
  return status;
}

struct Artifact {
  std::unique_ptr<pliant_artifact, decltype(&pliant_artifact_destroy)> handle;
};

void bindConfig(nb::module_ &module);
void bindDictionaries(nb::module_ &module);
void bindRunner(nb::module_ &module);

} // namespace pliant::python
