// Features of text that has already been turned into integers.
#include "compiler/import/ops/Classical.h"

namespace pliant::importer {
namespace {

/// How often each of `grams`, which is [count, length], occurs in each row with up to `mostSkipped` tokens between its
/// own.
Tensor occurrences(Tensor tokens, Tensor grams, int64_t mostSkipped) {
  Emitter &emitter = tokens.emitter();
  Dim length = tokens.size(1);
  // [skips, starts, 1, length of a gram]
  Tensor reached = (arange(emitter, min(mostSkipped, length) + 1).along(0, 4) + 1) * grams.positions(1) +
                   arange(emitter, length).along(1, 4);
  Tensor matches = less(reached, length) & equal(tokens.take(minimum(reached, length - 1), 1), grams);
  return matches.toInt32().reduce(Combiner::Min, 4).sum({1, 2}).squeeze({1, 2, 4}).toFloat32();
}

Tensor countGrams(Node &node) {
  Emitter &emitter = node.emitter();
  Tensor given = node.input(0).expectIntegers(), tokens = asRows(given).toInt64();
  Axes pool = node.integers("pool_int64s"), starts = node.integers("ngram_counts"),
       places = node.integers("ngram_indexes");
  int64_t shortest = node.count("min_gram_length"), longest = node.count("max_gram_length"),
          mostSkipped = node.integer("max_skip_count");
  starts.push_back(std::ssize(pool));
  if (starts.front() < 0 || !llvm::is_sorted(starts) || places.empty() || *llvm::min_element(places) < 0 ||
      mostSkipped < 0)
    refuse("its attributes do not describe a pool of n-grams");
  Tensors parts{Tensor(emitter, emitter.full(emitter.getF32Type(), {tokens.size(0), 0}, 0))};
  for (int64_t length : llvm::seq<int64_t>(1, std::ssize(starts))) {
    int64_t count = (starts[length] - starts[length - 1]) / length;
    Tensor grams = tableOf(emitter, ArrayRef(pool).slice(starts[length - 1], count * length)).reshape({count, length});
    bool counts = shortest <= length && length <= longest;
    parts.push_back(counts ? occurrences(tokens, grams, length == 1 ? 0 : mostSkipped) : parts[0].withLength(1, count));
  }
  Tensor found = concat(parts, 1).conform({tokens.size(0), std::ssize(places)}, "the table of counts");
  Tensor y = parts[0]
                 .withLength(1, Dim(*llvm::max_element(places)) + 1)
                 .scatter(tableOf(emitter, places), {0, -1}, found, Combiner::Sum);
  StringRef mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == "IDF")
    y = minimum(y, 1);
  if (node.has("weights"))
    if (Tensor weights = node.reals("weights"); mode != "TF")
      y = y * weights.conform(y.size(1), "the list of weights");
  return given.rank() == 1 ? y.squeeze(0) : y;
}

const Family kFamily{
    {"TfIdfVectorizer", countGrams},
};

} // namespace
} // namespace pliant::importer
