// Decision trees as ONNX's operators describe them, and their lowering to a `graph.forest`.
#pragma once

#include "compiler/import/Tensor.h"

namespace pliant::importer {

struct TreeNode {
  /// The first seven are in the order of TreeEnsemble's numbers for them.
  enum class Mode : uint8_t { AtMost, Below, AtLeast, Above, Equal, Unequal, Member, Leaf };

  Mode mode = Mode::Leaf;
  bool isTrueForNan = false; ///< Unequal always is.
  int64_t feature = 0;
  double threshold = 0;
  ArrayRef<double> members;
  size_t ifTrue = 0, ifFalse = 0; ///< Positions among the nodes.
};

/// What reaching a leaf adds to the score of one target.
struct Vote {
  size_t leaf;
  int64_t target;
  double weight;
};

/// Positions of nodes are in range; nothing else has been checked. Branches may share what lies below them.
struct Ensemble {
  std::vector<TreeNode> nodes;
  std::vector<size_t> roots;
  std::vector<Vote> votes;
  int64_t targets = 0;
  std::function<std::string(size_t)> describe; ///< What the model calls a node, for messages.
};

struct Scores {
  Tensor totals;  ///< [rows, targets], in f64 for an input in f64 and otherwise in f32. With no vote, a total is 0.
  Tensor isVoted; ///< Whether a total had a vote. It broadcasts to the totals' shape.
};

/// Runs the trees on a matrix of features. `isVoted` is right only if it `isWanted`, which can slow the walk.
Scores evaluate(const Ensemble &ensemble, Tensor x, Combiner combiner, bool isWanted);

} // namespace pliant::importer
