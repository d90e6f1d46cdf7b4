#pragma once

#include "compiler/backend/cpu/emit/Kernel.h"

namespace pliant::cpu {

/// The memory behind an attention's keys or values, and how to fetch it. Of a cache and what is appended to it or pads
/// it, that is the cache's.
///
/// Memory is quickest when the lines of several pages are asked for in turn, and a CPU may drop requests that come in a
/// burst. So the keys form groups of `lookahead`, and while one group is read, the next is fetched in even portions.
class KeySource {
public:
  /// `indexOf` gives the index in `tensor` of one of the `size` elements of one of the `keys`.
  KeySource(Kernel &kernel, Value tensor, Dim keys, Dim size, llvm::function_ref<Index(Dim key, Dim element)> indexOf);

  /// Reads the first group, which has nothing to be fetched behind. The keys before `first` are not wanted.
  void start(Dim first);
  /// Looks up the page of one of the leading keys, so that loops after this need not.
  void locate(Dim key);

  /// Asks for one portion.
  using Fetch = std::function<void(Dim portion)>;
  /// What is to be fetched while a page of the leading keys is read, in so many portions.
  Fetch ahead(Dim page, Dim portions);

  /// So many of the first keys lie there. Code that is only for those needs no test of where a key lies.
  Dim leading;

private:
  Buffer placeOf(Dim key);

  Kernel &kernel;
  Emitter &emit;
  Dim anyKey;
  Element stored; ///< The first element of `anyKey`.
  graph::PagesOp pages;
  bool isExact = true;       ///< Whether all the elements of a leading key lie there.
  std::optional<Dim> stride; ///< From key to key. Nothing if the memory is not known.
  int64_t streams, inLine;   ///< The pages of a group, and the elements of a line.
  Dim keyLines, firstPage;
};

} // namespace pliant::cpu
