#include "runtime/device/Streams.h"

#include "runtime/core/Error.h"

#include <cstring>
#include <utility>

namespace pliant::runtime {

using format::Device::Cpu;

void failOutOfRange(int64_t index, int64_t extent, const char *node) {
  throw Error(PLIANT_ERROR_INPUT, "index " + std::to_string(index) + " is out of range for an axis of size " +
                                      std::to_string(extent) + " in " + node);
}

Streams::Lane &Streams::lane(format::Device kind) {
  Lane &found = lanes.at(static_cast<size_t>(kind));
  if (found.device)
    return found;
  Device &device = Device::get(kind);
  std::shared_ptr<void> entered = device.enter();
  if (!found.stream) {
    found.status = DeviceBlock(device, sizeof(DeviceStatus));
    found.stream = device.createStream();
  }
  found.device = &device;
  found.entered = std::move(entered);
  return found;
}

void Streams::copy(void *target, format::Device to, const void *source, format::Device from, size_t bytes) {
  if (bytes == 0)
    return;
  if (to == Cpu && from == Cpu) {
    std::memmove(target, source, bytes);
  } else if (to == Cpu) {
    on(from).download(target, source, bytes);
    checkFaults(lane(from));
  } else if (from == Cpu) {
    on(to).upload(target, source, bytes);
  } else {
    on(to).copy(target, source, bytes);
  }
}

void Streams::launch(int64_t number, void *const *buffers, std::span<const int64_t> sizes, int64_t groups,
                     size_t scratchBytes, const std::function<void()> &poll) {
  if (groups > INT32_MAX)
    throw Error(PLIANT_ERROR_LIMIT,
                "these inputs need " + std::to_string(groups) + " workgroups, more than one launch can have");
  const format::DeviceKernel &kernel = residents.kernel(number);
  Lane &own = lane(kernel.device());
  if (scratchBytes != 0)
    reserve(own.scratch, kernel.device(), scratchBytes);
  if (kernel.faults() && kernel.faults()->size() != 0) {
    if (const DeviceStatus clear = {}; !own.isStatusClear)
      own.stream->upload(own.status.data(), &clear, sizeof clear);
    own.mayHaveFault = own.isStatusClear = true;
  }
  own.pacer.launch(*own.device, *own.stream,
                   {kernel,
                    residents.moduleOf(number),
                    number,
                    {buffers, kernel.buffers()},
                    sizes,
                    groups,
                    own.scratch.data(),
                    own.status.data()},
                   poll);
}

void Streams::checkFaults(Lane &own) {
  if (!own.mayHaveFault)
    return;
  DeviceStatus status = {};
  own.stream->download(&status, own.status.data(), sizeof status);
  if (status.hasFault != 0)
    failOutOfRange(status.index, status.extent,
                   format::itemsOf(residents.kernel(status.kernel).faults()).at(status.site)->c_str());
  own.mayHaveFault = false;
}

void Streams::reserve(DeviceBlock &block, format::Device device, size_t bytes, size_t kept) {
  if (block.data() && bytes <= block.size())
    return;
  Lane &own = lane(device);
  // The pool may hand the old block to another stream at once.
  if (block.data() && kept == 0) {
    own.stream->finish();
    block = {};
  }
  DeviceBlock larger(*own.device, bytes + kept);
  if (kept != 0) {
    own.stream->copy(larger.data(), block.data(), kept);
    own.stream->finish();
  }
  block = std::move(larger);
}

void *Streams::borrow(format::Device device, size_t number, size_t bytes) {
  std::vector<DeviceBlock> &blocks = lane(device).borrowed;
  blocks.resize(std::max(blocks.size(), number + 1));
  reserve(blocks[number], device, bytes);
  return blocks[number].data();
}

void Streams::end() {
  for (Lane &own : lanes)
    if (own.device) {
      checkFaults(own);
      own.stream->finish();
      own.pacer.drained();
      own.borrowed.clear();
      own.entered.reset();
      own.device = nullptr;
    }
}

void Streams::releaseMemory() {
  for (Lane &own : lanes) {
    own.scratch = {};
    if (own.stream)
      residents.releaseEngines(own.stream->handle());
  }
}

void Streams::abandon() noexcept {
  for (Lane &own : lanes) {
    try {
      if (own.device)
        own.stream->finish();
    } catch (const std::exception &) {
      residents.releaseEngines(own.stream->handle());
      own.stream.reset();
    }
    own.isStatusClear = own.mayHaveFault = false;
    own.borrowed.clear();
    own.entered.reset();
    own.device = nullptr;
  }
}

} // namespace pliant::runtime
