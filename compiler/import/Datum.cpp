#include "compiler/import/Datum.h"

namespace pliant::importer {
namespace {

bool isSequence(const Datum &datum) {
  return std::holds_alternative<ListedSequence>(datum) || std::holds_alternative<PaddedSequence>(datum);
}

} // namespace

PaddedSequence ListedSequence::pad(Emitter &emitter, int64_t rank) const {
  SmallVector<PaddedSequence> parts;
  for (Tensor item : items)
    parts.push_back({item.unsqueeze(0).labelled(type), vectorOf(emitter, item.shape()).unsqueeze(0)});
  if (!parts.empty())
    return concat(parts);
  return {Tensor(emitter, emitter.full(carrierOf(emitter, type), Shape(rank + 1, 0), 0)).labelled(type),
          vectorOf(emitter, {}).reshape({0, rank})};
}

Tensor tensorOf(const Datum &datum, StringRef what) {
  if (!std::holds_alternative<Tensor>(datum))
    refuse(what, " is ", isSequence(datum) ? "a sequence" : "an empty optional", ", but must be a tensor");
  return std::get<Tensor>(datum);
}

std::optional<int64_t> itemRank(const Datum &datum) {
  if (const auto *padded = std::get_if<PaddedSequence>(&datum))
    return padded->padded.rank() - 1;
  const auto *listed = std::get_if<ListedSequence>(&datum);
  return listed && !listed->items.empty() ? std::optional(listed->items.front().rank()) : std::nullopt;
}

PaddedSequence paddedOf(Emitter &emitter, const Datum &datum, int64_t rankIfEmpty) {
  if (!isSequence(datum))
    refuse("needs a sequence");
  const auto *listed = std::get_if<ListedSequence>(&datum);
  return listed ? listed->pad(emitter, rankIfEmpty) : std::get<PaddedSequence>(datum);
}

PaddedSequence concat(ArrayRef<PaddedSequence> parts) {
  Shape room(parts.front().padded.shape());
  for (const PaddedSequence &part : parts) {
    if (part.padded.rank() != std::ssize(room))
      refuse(
          "its sequence has tensors of several ranks, so Pliant needs to know its length and positions when compiling");
    for (auto [most, size] : llvm::zip(room, part.padded.shape()))
      most = max(most, size);
  }
  Tensors padded, sizes;
  for (const PaddedSequence &part : parts) {
    room[0] = part.padded.size(0);
    padded.push_back(part.padded.pad(Shape(room.size(), 0), room, part.padded.scalarLike(0)));
    sizes.push_back(part.sizes);
  }
  return {concat(padded, 0).labelled(parts.front().padded.dataType()), concat(sizes, 0)};
}

void appendTensors(Emitter &emitter, const Datum &datum, int64_t rankIfEmpty, Tensors &tensors) {
  if (const auto *tensor = std::get_if<Tensor>(&datum)) {
    tensors.push_back(*tensor);
  } else if (isSequence(datum)) {
    PaddedSequence sequence = paddedOf(emitter, datum, rankIfEmpty);
    tensors.append({sequence.padded, sequence.sizes});
  }
}

Datum takeDatum(const Datum &like, ArrayRef<Tensor> &tensors) {
  if (std::holds_alternative<Nothing>(like))
    return like;
  Tensor first = tensors.consume_front();
  if (!isSequence(like))
    return first;
  return PaddedSequence{first, tensors.consume_front().conform({first.size(0), first.rank() - 1}, "a sequence")};
}

size_t tensorCount(const Datum &datum) { return isSequence(datum) ? 2 : std::holds_alternative<Tensor>(datum); }

} // namespace pliant::importer
