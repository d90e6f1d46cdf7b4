// Which axes of a model's inputs share a symbol.
//
// Each axis starts with its own, and those of one name are namesakes (compiler/shape/Namesakes.h). An import then finds
// reasons to take two for equal: an operator that requires it, or a place where doubt would be slow (Trust.h). The
// model is imported again with one symbol for both, until an import finds nothing new. What is found inside a branch of
// an If holds only there.
#pragma once

#include "compiler/config/Providers.h"
#include "compiler/import/Model.h"
#include "compiler/import/Tensor.h"

namespace pliant::importer {

class InputSizes {
public:
  explicit InputSizes(DimNames names) : names(names) {}

  /// Comes before each import. Keeps only what the earlier ones have found.
  void restart();
  /// Whether this import has found axes to be equal that it did not start with as such.
  bool hasFoundMore() const { return foundMore; }

  /// The size of an input's axis. `declared` is the symbol for its name.
  Dim add(Dim declared, const std::string &input, size_t axis);

  /// Whether two sizes differ only in which namesakes they use, and names count as hints.
  bool areAlike(Dim a, Dim b) const;
  /// Notes that an operator requires `a` to equal `b`. That may leave an axis, or two namesakes, no choice.
  void noteRequired(const Emitter &emitter, Dim a, Dim b);
  /// Notes what an operator wants of `size`, if that is an input's axis and `wanted` is a number.
  void noteNumber(Dim size, Dim wanted);
  /// If two sizes are alike, takes as few namesakes for equal as makes the sizes so. Never two axes of one input.
  void trustEqual(Dim a, Dim b);

  /// Writes a number for each named axis of `graph` that the last import found an operator to require of it.
  void declareRequired(GraphDef &graph, const ShapeOptions &options) const;

  /// Notes that a state feeds `output` to an input, whose size `length` is then the state's own.
  void noteGrowing(StringRef output, Dim length) { growing.emplace_back(output, length); }
  bool isGrowing(StringRef output, Dim length) const {
    return llvm::is_contained(growing, std::pair(output.str(), length));
  }

  /// Whether the inputs' sizes alone decide a condition.
  bool decide(Dim condition) const;
  /// Says which inputs a condition is about, if it is about several axes.
  Message explain(Dim condition) const;

  /// While one lives, the import is inside this branch of an If. It checks what was found there.
  class Branch {
  public:
    Branch(Emitter &emitter, const GraphDef &graph);
    ~Branch() { emitter.inputSizes->regions.pop_back(); }
    Branch(const Branch &) = delete;
    Branch &operator=(const Branch &) = delete;

    /// A tensor from outside, with the symbols that the branch uses.
    Tensor adopt(Tensor outer) const;

  private:
    Emitter &emitter;
  };

private:
  using Pair = std::pair<Dim, Dim>;

  struct Axis {
    std::string input;
    size_t position;
    std::optional<int64_t> required; ///< The one size that an operator allows it.
  };

  /// The model's graph, which is null here, or a branch of an If.
  struct Region {
    const GraphDef *graph;
    size_t depth;                         ///< The emitter's, outside any branch or loop of the region's own.
    std::unordered_map<Dim, Dim> earlier; ///< For a symbol, a namesake with a lower number that it equals.

    Dim resolve(Dim size) const;
    /// False if they were equal already.
    bool unite(Pair pair);
  };

  void enter(const GraphDef *graph, size_t depth);
  void record(Pair pair);
  /// The inputs' axes in a formula.
  Shape axesIn(Dim formula) const;
  SmallVector<Pair> namesakesIn(Dim a, Dim b) const;
  bool shareAnInput(Pair pair) const;

  DimNames names;
  std::map<const GraphDef *, SmallVector<Pair>> found;
  bool foundMore = false;
  std::unordered_map<Dim, size_t> uses; ///< Of each declared symbol.
  std::unordered_map<Dim, Axis> axes;
  std::vector<std::pair<std::string, Dim>> growing;
  SmallVector<Region> regions; ///< Those that the import is in, outermost first.
};

} // namespace pliant::importer
