#include "python/native/Dlpack.h"

#include "runtime/format/ElementTypes.h"

#include <nanobind/ndarray.h>

#include <array>
#include <optional>
#include <utility>
#include <vector>

namespace pliant::python {
namespace {

using Code = nb::dlpack::dtype_code;
using Borrowed = nb::ndarray<nb::ro>;

/// NumPy's letter for each kind of DLPack's.
constexpr std::array kKinds{std::pair(Code::Float, 'f'), std::pair(Code::Int, 'i'), std::pair(Code::UInt, 'u'),
                            std::pair(Code::Bool, 'b')};

std::optional<nb::dlpack::dtype> dtypeOf(const format::ElementTypeInfo &type) {
  const auto bits = static_cast<uint8_t>(8 * type.size);
  if (type.type == format::ElementType::BFloat16)
    return nb::dlpack::dtype{static_cast<uint8_t>(Code::Bfloat), bits, 1};
  for (const auto &[code, kind] : kKinds)
    if (kind == type.kind)
      return nb::dlpack::dtype{static_cast<uint8_t>(code), bits, 1};
  return std::nullopt;
}

bool isDense(const Borrowed &array) {
  int64_t stride = 1;
  for (size_t axis = array.ndim(); axis-- > 0; stride *= array.shape_ptr()[axis])
    if (array.shape(axis) != 1 && array.stride(axis) != stride)
      return array.size() == 0;
  return true;
}

} // namespace

bool isOnCuda(nb::handle value) {
  return nb::hasattr(value, "__dlpack_device__") &&
         nb::int_(value.attr("__dlpack_device__")()[0]).equal(nb::int_(nb::device::cuda::value));
}

nb::object borrowFromCuda(nb::handle value, pliant_input &input) {
  const std::string name = "input '" + std::string(input.name) + "'";
  // Naming the legacy default stream makes the producer's work come before it, and so before Pliant's.
  constexpr int kLegacyDefaultStream = 1;
  nb::object capsule;
  try {
    capsule = value.attr("__dlpack__")(nb::arg("stream") = kLegacyDefaultStream);
  } catch (const nb::python_error &error) {
    raise("InputError", name + " cannot be lent through DLPack: " + nb::str(error.value()).c_str());
  }
  auto array = std::make_unique<Borrowed>();
  if (!nb::try_cast(capsule, *array, /*convert=*/false))
    raise("InputError", name + " gave DLPack something that is not a tensor");
  const auto *type = std::ranges::find(format::kElementTypes, array->dtype(), dtypeOf);
  if (type == format::kElementTypes.end())
    raise("InputError", name + " has a type that Pliant does not take on a GPU");
  if (array->device_id() != 0)
    raise("InputError", name + " is on GPU " + std::to_string(array->device_id()) +
                            ", but Pliant uses GPU 0; set CUDA_VISIBLE_DEVICES");
  if (!isDense(*array))
    raise("InputError", name + " is on the GPU, so it must be contiguous");
  input = {input.name, static_cast<pliant_type>(type->type), array->ndim(), array->shape_ptr(), array->data()};
  return nb::capsule(array.release(), [](void *each) noexcept { delete static_cast<Borrowed *>(each); });
}

nb::object adoptOnCuda(pliant_tensor *&tensor) {
  const format::ElementTypeInfo &type =
      *format::findElementType(static_cast<format::ElementType>(pliant_tensor_type(tensor)));
  const std::optional<nb::dlpack::dtype> dtype = dtypeOf(type);
  if (!dtype)
    raise("UsageError", std::string("an output of type ") + type.name + " cannot stay on the GPU");
  const std::vector<size_t> shape(pliant_tensor_shape(tensor),
                                  pliant_tensor_shape(tensor) + pliant_tensor_rank(tensor));
  const nb::capsule owner(tensor,
                          [](void *each) noexcept { pliant_tensor_destroy(static_cast<pliant_tensor *>(each)); });
  void *data = pliant_tensor_data(std::exchange(tensor, nullptr));
  return nb::ndarray<nb::array_api>(data, shape.size(), shape.data(), owner, nullptr, *dtype, nb::device::cuda::value)
      .cast();
}

} // namespace pliant::python
