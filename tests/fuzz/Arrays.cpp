// The readers of .npy, .npz and .pb files give an array that is as large as its shape says, or a CompileError.
#include "compiler/import/TensorFile.h"
#include "compiler/support/Error.h"
#include "compiler/support/Npz.h"
#include "tests/fuzz/InputFile.h"

#include <numeric>

using namespace pliant;

static void check(const NpyArray &array) {
  if (std::accumulate(array.shape.begin(), array.shape.end(), format::findElementType(array.type)->size,
                      std::multiplies<size_t>()) != array.data.size())
    std::abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const std::string path = test::fileWith(data, size);
  try {
    if (size > 0 && data[0] == 0x93)
      check(readNpy(path, format::ElementType::BFloat16));
    else if (size > 0 && data[0] == 'P')
      for (const auto &[name, array] : readNpz(path))
        check(array);
    else
      check(readTensorProto(path).second);
  } catch (const CompileError &) {
    return 0;
  }
  return 0;
}
