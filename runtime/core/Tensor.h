#pragma once

#include "pliant/pliant.h"
#include "runtime/core/Memory.h"
#include "runtime/device/Device.h"

#include <span>

/// An output. This header, its shape and its data share one allocation, in that order.
struct pliant_tensor {
  pliant_type type;
  std::span<int64_t> shape;
  std::span<std::byte> data;
  pliant::runtime::Block block;          ///< Holds a large tensor. A small one comes straight from malloc.
  pliant::runtime::DeviceBlock onDevice; ///< If it has memory, the data is there instead.
};

namespace pliant::runtime {

/// The caller fills in the shape. `bytes` is at most INT64_MAX.
pliant_tensor *createTensor(pliant_type type, size_t rank, size_t bytes);

void destroyTensor(pliant_tensor *tensor) noexcept;

} // namespace pliant::runtime
