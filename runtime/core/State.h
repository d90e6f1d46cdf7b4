#pragma once

#include "runtime/core/Model.h"
#include "runtime/core/Tensor.h"

namespace pliant::runtime {

/// The tensors that a model's outputs feed to its inputs. Kernels only read them. What a run adds is appended once it
/// has succeeded, so a failure changes nothing.
class State {
public:
  State(std::shared_ptr<Model> model, int64_t maxLength);
  State(const State &other);
  State &operator=(const State &) = delete;
  ~State() = default;

  /// `outputs` starts as nulls, and is left so if this throws.
  void run(std::span<const pliant_input> given, std::span<pliant_tensor *> outputs, pliant_run_options options);
  void truncate(int64_t positions);
  int64_t length() const { return held; }

  const std::shared_ptr<Model> model;
  const int64_t maxLength;

private:
  struct Slot {
    const Signature::StatePair &pair;
    const pliant_port &port;
    std::vector<int64_t> shape; ///< Of the memory. A cache has the maximum length.
    Block memory;
    std::array<int64_t, 2> used = {}; ///< The shape of a cache's length input.

    bool isCache() const { return pair.lengthInput >= 0; }
    /// The runs that the axis is in, and the bytes of each position of a run.
    std::pair<int64_t, int64_t> layout() const;
    int64_t bytes() const;
    /// Puts `count` positions of each run at position `first`. The runs of the source have room for `room`.
    void write(int64_t first, const std::byte *source, int64_t count, int64_t room);
  };

  std::vector<pliant_input> complete(std::span<const pliant_input> given, const int64_t *lastShape);
  void start(Slot &slot, const std::unordered_map<std::string_view, int64_t> &sizes) const;
  void requireRoom(int64_t positions) const;
  void keep(std::span<pliant_tensor *> outputs);

  std::vector<Slot> slots;
  bool hasStarted = false;
  std::atomic<int64_t> held = 0;
};

} // namespace pliant::runtime

struct pliant_state : pliant::runtime::State {
  using State::State;
  explicit pliant_state(const State &other) : State(other) {}

  std::atomic<bool> isBusy = false;
};
