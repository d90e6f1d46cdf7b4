// What a name in a graph stands for: a tensor, a sequence of them, or an optional that holds nothing.
#pragma once

#include "compiler/import/Types.h"

#include <variant>

namespace pliant::importer {

/// A sequence whose length only a run can tell, or that passes through control flow. Its tensors have one rank.
struct PaddedSequence {
  Tensor padded; ///< [length, sizes...], with room for each tensor from the start of every axis. Labelled.
  Tensor sizes;  ///< int64 [length, rank].
};

/// A sequence whose length is known when compiling. It leaves no trace in the program.
struct ListedSequence {
  DataType type;
  Tensors items;

  /// `rank` is for an empty one.
  PaddedSequence pad(Emitter &emitter, int64_t rank) const;
};

struct Nothing {};

/// An optional that holds a value is that value.
using Datum = std::variant<Nothing, Tensor, ListedSequence, PaddedSequence>;
/// Null where nothing wants the output.
using Data = SmallVector<std::optional<Datum>>;

/// Refuses anything else, calling it `what`.
Tensor tensorOf(const Datum &datum, StringRef what);
/// The rank of the tensors in a sequence. None if it is known to be empty, or is no sequence.
std::optional<int64_t> itemRank(const Datum &datum);
/// Refuses anything but a sequence.
PaddedSequence paddedOf(Emitter &emitter, const Datum &datum, int64_t rankIfEmpty = 0);
PaddedSequence concat(ArrayRef<PaddedSequence> parts);

/// Control flow carries only tensors: none for Nothing, and two for a sequence.
size_t tensorCount(const Datum &datum);
void appendTensors(Emitter &emitter, const Datum &datum, int64_t rankIfEmpty, Tensors &tensors);
/// The reverse, for a datum of the same kind as `like`. Drops its tensors from the front of `tensors`.
Datum takeDatum(const Datum &like, ArrayRef<Tensor> &tensors);
inline bool areOfOneKind(const Datum &a, const Datum &b) { return tensorCount(a) == tensorCount(b); }

} // namespace pliant::importer
