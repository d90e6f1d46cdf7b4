#include "runtime/core/State.h"

#include "runtime/core/Error.h"
#include "runtime/format/KernelAbi.h"

#include <algorithm>
#include <cstring>

namespace pliant::runtime {
namespace {

using std::to_string;

/// No axis is longer.
constexpr int64_t kLongest = int64_t{1} << 47;

/// Of the dimensions that the given inputs have. The model's own check says what is wrong with one that does not fit.
std::unordered_map<std::string_view, int64_t> sizesIn(std::span<const pliant_input> given, const Signature &ports) {
  std::unordered_map<std::string_view, int64_t> sizes;
  for (const pliant_input &input : given)
    for (const pliant_port &port : ports.inputs)
      if (input.name && input.shape && std::strcmp(input.name, port.name) == 0 && input.rank == port.shape.size())
        for (size_t axis = 0; axis < input.rank; ++axis)
          sizes.emplace(port.shape[axis].name, std::max<int64_t>(input.shape[axis], 0));
  sizes.erase("");
  return sizes;
}

} // namespace

std::pair<int64_t, int64_t> State::Slot::layout() const {
  int64_t runs = 1, bytes = static_cast<int64_t>(port.elementSize);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    if (int64_t &factor = axis < pair.axis ? runs : bytes; axis != pair.axis)
      factor = multiply(factor, shape[axis]);
  return {runs, bytes};
}

int64_t State::Slot::bytesFor(int64_t positions) const {
  const auto [runs, positionBytes] = layout();
  return multiply(multiply(runs, positionBytes), positions);
}

void State::Slot::write(int64_t first, const std::byte *source, int64_t count, int64_t stride) const {
  const auto [runs, positionBytes] = layout();
  for (int64_t run = 0; run < runs; ++run)
    std::copy_n(source + run * stride * positionBytes, count * positionBytes,
                data + (run * room + first) * positionBytes);
}

State::State(std::shared_ptr<Model> source, int64_t maxLength) : model(std::move(source)), maxLength(maxLength) {
  if (model->ports().states.empty())
    throw Error(PLIANT_ERROR_USAGE, "this model has no state; compile it with --state auto or --state OUTPUT=INPUT");
  if (maxLength < 1 || maxLength > kLongest)
    throw Error(PLIANT_ERROR_USAGE, "max_length is " + to_string(maxLength) + ", but must be between 1 and 2^47");
  for (const Signature::StatePair &pair : model->ports().states)
    slots.push_back({pair, model->ports().inputs[pair.input]});
}

State::State(const State &other)
    : model(other.model), maxLength(other.maxLength), slots(other.slots), hasStarted(other.hasStarted),
      held(other.length()) {
  if (hasStarted)
    move(lengths());
}

std::vector<int64_t> State::lengths() const {
  std::vector<int64_t> all(slots.size());
  std::ranges::transform(slots, all.begin(), &Slot::length);
  return all;
}

/// Caches that share a length must get the same room, since the model has one name for it.
int64_t State::roomFor(const Slot &slot, int64_t positions) const {
  return slot.pair.axis < 0 ? 1 : std::max(positions, std::min(add(positions, positions / 8 + 1), maxLength));
}

void State::fit(std::span<const int64_t> positions) {
  for (size_t i = 0; i < slots.size(); ++i)
    if (positions[i] > slots[i].room || slots[i].room > 2 * roomFor(slots[i], positions[i]))
      return move(positions);
}

void State::move(std::span<const int64_t> positions) {
  const auto spaceFor = [&](size_t i) {
    constexpr auto kAlignment = static_cast<int64_t>(format::kBufferAlignment);
    return add(slots[i].bytesFor(roomFor(slots[i], positions[i])), kAlignment - 1) / kAlignment * kAlignment;
  };
  int64_t bytes = 0;
  for (size_t i = 0; i < slots.size(); ++i)
    bytes = add(bytes, spaceFor(i));
  Block next(bytes);

  std::byte *place = next.data();
  for (size_t i = 0; i < slots.size(); place += spaceFor(i++)) {
    Slot &slot = slots[i];
    const std::byte *source = std::exchange(slot.data, place);
    const int64_t stride = std::exchange(slot.room, roomFor(slot, positions[i]));
    const int64_t kept = std::min(slot.length(), positions[i]);
    if (slot.isCache())
      slot.shape[slot.pair.axis] = slot.room;
    if (!source)
      continue;
    // The old block empties as the new one fills. A fork has no old block of its own.
    if (memory.data())
      memory.discardFront(source - memory.data());
    if (slot.isCache())
      slot.write(0, source, kept, stride);
    else
      std::copy_n(source, slot.bytesFor(kept), slot.data);
  }
  memory = std::move(next);
}

void State::truncate(int64_t positions) {
  if (positions < 0 || positions > held)
    throw Error(PLIANT_ERROR_USAGE,
                "cannot truncate a state of length " + to_string(held) + " to " + to_string(positions));
  for (const Slot &slot : slots)
    if (positions != 0 && positions != held && (!slot.isCache() || slot.used[0] != held))
      throw Error(PLIANT_ERROR_USAGE, "cannot truncate '" + std::string(slot.port.name) +
                                          "', to which the model does not simply append each position");
  if (positions == 0) {
    hasStarted = false;
    memory = {};
  } else if (positions != held) {
    fit(std::vector(slots.size(), positions));
    for (Slot &slot : slots)
      slot.used[0] = positions;
  }
  held = positions;
}

void State::start(const std::unordered_map<std::string_view, int64_t> &sizes) {
  for (Slot &slot : slots) {
    slot.shape.clear();
    for (const pliant_axis &axis : slot.port.shape)
      slot.shape.push_back(axis.size >= 0 ? axis.size : sizes.contains(axis.name) ? sizes.at(axis.name) : 0);
    slot.data = nullptr;
    slot.used = {};
  }
  move(lengths());
  for (const Slot &slot : slots)
    std::fill_n(slot.data, slot.bytesFor(slot.length()), std::byte{});
}

void State::requireRoom(int64_t positions) const {
  if (positions > maxLength)
    throw Error(PLIANT_ERROR_LIMIT, "the state would hold " + to_string(positions) +
                                        " positions, but its maximum length is " + to_string(maxLength));
}

std::vector<pliant_input> State::complete(std::span<const pliant_input> given, const int64_t *lastShape) {
  const Signature &ports = model->ports();
  const auto sizes = sizesIn(given, ports);
  std::vector<pliant_input> all(given.begin(), given.end());
  std::vector<bool> isAdded(ports.inputs.size());
  const auto supply = [&](size_t number, size_t rank, const int64_t *shape, const void *data) {
    const pliant_port &port = ports.inputs[number];
    for (const pliant_input &input : given)
      if (input.name && std::strcmp(input.name, port.name) == 0)
        throw Error(PLIANT_ERROR_INPUT, "input '" + std::string(port.name) + "' is the state's to give");
    if (!isAdded[number])
      all.push_back({port.name, port.type, rank, shape, data});
    isAdded[number] = true;
  };
  if (!hasStarted)
    start(sizes);
  for (const Slot &slot : slots) {
    supply(slot.pair.input, slot.shape.size(), slot.shape.data(), slot.data);
    if (!slot.isCache())
      continue;
    supply(slot.pair.lengthInput, slot.used.size(), slot.used.data(), nullptr);
    // Mostly the new positions are a dimension of the inputs, and too many can be refused before any work is done.
    if (const auto more = sizes.find(ports.outputs[slot.pair.output].shape[slot.pair.axis].name); more != sizes.end())
      requireRoom(add(slot.used[0], more->second));
  }
  if (ports.lastPositionsInput >= 0)
    supply(ports.lastPositionsInput, 2, lastShape, nullptr);
  else if (lastShape[0] != kLongest)
    throw Error(PLIANT_ERROR_USAGE, "no output of this model has an axis for the new positions, so none can be cut");
  return all;
}

void State::run(std::span<const pliant_input> given, std::span<pliant_tensor *> outputs, pliant_run_options options) {
  if (options.last_positions < 0 || options.output_memory != PLIANT_MEMORY_HOST || options.input_memory)
    throw Error(PLIANT_ERROR_USAGE, options.last_positions < 0 ? "last_positions is negative"
                                                               : "a state takes and gives arrays on the host only");
  const std::array<int64_t, 2> last{
      options.last_positions == 0 ? kLongest : std::min(options.last_positions, kLongest - 1), 0};
  model->run(complete(given, last.data()), outputs, options);
  try {
    keep(outputs);
  } catch (...) {
    for (pliant_tensor *&output : outputs)
      destroyTensor(std::exchange(output, nullptr));
    throw;
  }
}

void State::keep(std::span<pliant_tensor *> outputs) {
  // All that can fail comes first.
  std::vector<int64_t> positions(slots.size(), 1);
  for (size_t i = 0; i < slots.size(); ++i) {
    const Slot &slot = slots[i];
    const pliant_tensor &tensor = *outputs[slot.pair.output];
    if (slot.pair.axis >= 0)
      requireRoom(positions[i] = slot.used[0] + tensor.shape[slot.pair.axis]);
    for (int64_t axis = 0; axis < std::ssize(slot.shape); ++axis)
      if (axis != slot.pair.axis && tensor.shape[axis] != slot.shape[axis])
        throw Error(PLIANT_ERROR_INPUT, "the output that feeds '" + std::string(slot.port.name) + "' has size " +
                                            to_string(tensor.shape[axis]) + " along axis " + to_string(axis) +
                                            ", and not " + to_string(slot.shape[axis]));
  }
  fit(positions);

  int64_t longest = 0;
  for (size_t i = 0; i < slots.size(); ++i) {
    Slot &slot = slots[i];
    pliant_tensor *tensor = std::exchange(outputs[slot.pair.output], nullptr);
    const int64_t count = slot.pair.axis < 0 ? 0 : tensor->shape[slot.pair.axis];
    if (slot.isCache()) {
      slot.write(slot.used[0], tensor->data.data(), count, count);
      slot.used[0] += count;
    } else {
      std::ranges::copy(tensor->data, slot.data);
      std::ranges::copy(tensor->shape, slot.shape.begin());
    }
    longest = std::max(longest, slot.isCache() ? slot.used[0] : count);
    destroyTensor(tensor);
  }
  held = longest;
  hasStarted = true;
}

} // namespace pliant::runtime
