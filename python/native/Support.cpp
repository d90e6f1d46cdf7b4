#include "python/native/Support.h"

#include <unistd.h>

namespace pliant::python {

void raise(const char *className, const std::string &message) {
  // Paths and names from a model need not be UTF-8.
  const nb::object text = nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace"));
  const nb::object type = nb::module_::import_("pliant._errors").attr(className);
  PyErr_SetObject(type.ptr(), text.ptr());
  throw nb::python_error();
}

void check(pliant_status status) {
  switch (status) {
  case PLIANT_OK:
    return;
  case PLIANT_ERROR_USAGE:
    raise("UsageError", pliant_error_message());
  case PLIANT_ERROR_INPUT:
    raise("InputError", pliant_error_message());
  case PLIANT_ERROR_ARTIFACT:
    raise("ArtifactError", pliant_error_message());
  case PLIANT_ERROR_LIMIT:
    raise("LimitError", pliant_error_message());
  case PLIANT_ERROR_INTERNAL:
    raise("InternalError", pliant_error_message());
  }
}

void retakeGil(PyThreadState *state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // An exiting interpreter ends a daemon thread here, by an unwinding that would abort the process on reaching
    // nanobind's noexcept frames. The thread waits for the exit instead.
    while (true)
      pause();
  }
}

} // namespace pliant::python
