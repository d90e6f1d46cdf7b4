#pragma once

#include "runtime/core/Model.h"
#include "runtime/core/Tensor.h"

namespace pliant::runtime {

/// The tensors that a model's outputs feed to its inputs. Kernels only read them. What a run adds is appended once it
/// has succeeded, so a failure changes nothing.
///
/// They lie in one block, with an eighth to spare, and move to a larger one when that is used up. So a short state is
/// small, and a long one is on huge pages however many tensors it has.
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
    std::vector<int64_t> shape; ///< As the model is given it. A cache has its room along its axis.
    std::byte *data = nullptr;
    int64_t room = 0;                 ///< The positions that fit at `data`.
    std::array<int64_t, 2> used = {}; ///< The shape of a cache's length input.

    bool isCache() const { return pair.lengthInput >= 0; }
    /// The runs that the axis is in, and the bytes of each position of a run.
    std::pair<int64_t, int64_t> layout() const;
    /// The positions that it holds: 1 if it has no axis for them.
    int64_t length() const { return isCache() ? used[0] : pair.axis < 0 ? 1 : shape[pair.axis]; }
    int64_t bytesFor(int64_t positions) const;
    /// Puts `count` positions of each run at position `first`. The runs of the source are `stride` positions apart.
    void write(int64_t first, const std::byte *source, int64_t count, int64_t stride) const;
  };

  std::vector<pliant_input> complete(std::span<const pliant_input> given, const int64_t *lastShape);
  void start(const std::unordered_map<std::string_view, int64_t> &sizes);
  std::vector<int64_t> lengths() const;
  int64_t roomFor(const Slot &slot, int64_t positions) const;
  /// Moves, unless each slot can hold so many positions already and would not be mostly empty.
  void fit(std::span<const int64_t> positions);
  /// To a new block with room for so many positions in each slot, of which it keeps those that the slot has.
  void move(std::span<const int64_t> positions);
  void requireRoom(int64_t positions) const;
  void keep(std::span<pliant_tensor *> outputs);

  std::vector<Slot> slots;
  Block memory;
  bool hasStarted = false;
  std::atomic<int64_t> held = 0;
};

} // namespace pliant::runtime

struct pliant_state : pliant::runtime::State {
  using State::State;
  explicit pliant_state(const State &other) : State(other) {}

  std::atomic<bool> isBusy = false;
};
