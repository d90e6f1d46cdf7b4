// Ensembles of decision trees: the reading of their attributes, and what they make of their scores.
#include "compiler/import/ops/Classical.h"
#include "compiler/import/ops/Forest.h"
#include "compiler/interpret/Interpreter.h"

#include "llvm/ADT/StringSwitch.h"

namespace pliant::importer {
namespace {

using Mode = TreeNode::Mode;

std::vector<double> numbersIn(Tensor constant) {
  Array array = evaluateConstant(constant.expectNumbers().toFloat64().value());
  std::vector<double> numbers(array.size());
  std::ranges::copy(array.bytes(), reinterpret_cast<std::byte *>(numbers.data()));
  return numbers;
}

/// A list of floats, or the tensor that takes its place to hold doubles. Empty if there is neither.
std::vector<double> numbersOf(Node &node, const std::string &attribute) {
  std::vector<float> floats = node.floatsOrNone(attribute);
  if (!node.has(attribute + "_as_tensor"))
    return {floats.begin(), floats.end()};
  if (!floats.empty())
    refuse("has both '", attribute, "' and '", attribute, "_as_tensor'");
  return numbersIn(node.tensor(attribute + "_as_tensor"));
}

/// Reads lists that have an entry for each of `count` things.
struct Lists {
  template <typename List>
  List checked(StringRef attribute, List list) const {
    expectLength(attribute, list.size(), count, things);
    return list;
  }
  Axes integers(StringRef attribute) const { return checked(attribute, node.integers(attribute)); }
  /// All 0, if the list is left out or empty.
  Axes flags(StringRef attribute) const {
    return node.integers(attribute, Axes()).empty() ? Axes(count, 0) : integers(attribute);
  }

  Node &node;
  int64_t count;
  StringRef things;
};

Mode modeCalled(StringRef name) {
  auto mode = llvm::StringSwitch<std::optional<Mode>>(name)
                  .Case("LEAF", Mode::Leaf)
                  .Case("BRANCH_LEQ", Mode::AtMost)
                  .Case("BRANCH_LT", Mode::Below)
                  .Case("BRANCH_GTE", Mode::AtLeast)
                  .Case("BRANCH_GT", Mode::Above)
                  .Case("BRANCH_EQ", Mode::Equal)
                  .Case("BRANCH_NEQ", Mode::Unequal)
                  .Default(std::nullopt);
  if (!mode)
    refuse("its attribute 'nodes_modes' holds the unknown mode '", name, "'");
  return *mode;
}

/// A tree's number, and a node's within it.
using NodeId = std::pair<int64_t, int64_t>;

std::string nameOf(NodeId id) { return "node " + std::to_string(id.second) + " of tree " + std::to_string(id.first); }

/// The form of the classifier and the regressor, in which a tree starts at the first of its nodes to be listed. The
/// attributes of the votes start with `prefix`.
Ensemble readByIds(Node &node, const std::string &prefix, int64_t targets) {
  node.ignore({"nodes_hitrates", "nodes_hitrates_as_tensor"});
  Axes trees = node.integers("nodes_treeids");
  Lists nodes{node, std::ssize(trees), "nodes"};
  Axes ids = nodes.integers("nodes_nodeids"), features = nodes.integers("nodes_featureids"),
       ifTrue = nodes.integers("nodes_truenodeids"), ifFalse = nodes.integers("nodes_falsenodeids"),
       nanIsTrue = nodes.flags("nodes_missing_value_tracks_true");
  std::vector<std::string> modes = nodes.checked("nodes_modes", node.texts("nodes_modes"));
  std::vector<double> thresholds = nodes.checked("nodes_values", numbersOf(node, "nodes_values"));

  std::vector<std::pair<NodeId, size_t>> positions;
  for (size_t each : llvm::seq(trees.size()))
    positions.emplace_back(NodeId{trees[each], ids[each]}, each);
  llvm::sort(positions);
  if (auto twice = std::ranges::adjacent_find(positions, {}, &std::pair<NodeId, size_t>::first);
      twice != positions.end())
    refuse("lists ", nameOf(twice->first), " twice");
  auto positionOf = [&](NodeId id, StringRef attribute) {
    auto found = llvm::lower_bound(positions, std::pair(id, size_t{0}));
    if (found == positions.end() || found->first != id)
      refuse("its attribute '", attribute, "' names ", nameOf(id), ", which does not exist");
    return found->second;
  };

  Ensemble ensemble{.targets = targets, .describe = [=](size_t each) { return nameOf({trees[each], ids[each]}); }};
  std::set<int64_t> started;
  for (auto [each, tree] : llvm::enumerate(trees)) {
    TreeNode &made = ensemble.nodes.emplace_back(
        TreeNode{modeCalled(modes[each]), nanIsTrue[each] == 1, features[each], thresholds[each]});
    if (made.mode != Mode::Leaf) {
      made.ifTrue = positionOf({tree, ifTrue[each]}, "nodes_truenodeids");
      made.ifFalse = positionOf({tree, ifFalse[each]}, "nodes_falsenodeids");
    }
    if (started.insert(tree).second)
      ensemble.roots.push_back(each);
  }

  std::string leavesName = prefix + "_nodeids";
  Axes voted = node.integers(prefix + "_ids");
  Lists votes{node, std::ssize(voted), "weights"};
  for (auto [tree, leaf, target, weight] :
       llvm::zip(votes.integers(prefix + "_treeids"), votes.integers(leavesName), voted,
                 votes.checked(prefix + "_weights", numbersOf(node, prefix + "_weights"))))
    ensemble.votes.push_back({positionOf({tree, leaf}, leavesName), target, weight});
  return ensemble;
}

/// TreeEnsemble's form, in which branches and leaves are numbered apart. Its sets point into `members`.
Ensemble readByPositions(Node &node, ArrayRef<double> members) {
  node.ignore({"nodes_hitrates"});
  Axes features = node.integers("nodes_featureids"), targets = node.integers("leaf_targetids");
  Lists branches{node, std::ssize(features), "nodes"}, leaves{node, std::ssize(targets), "leaves"};
  auto positionOf = [&](int64_t number, bool isLeaf, StringRef attribute) -> size_t {
    if (int64_t count = isLeaf ? leaves.count : branches.count; number < 0 || number >= count)
      refuse("its attribute '", attribute, "' names ", isLeaf ? "leaf " : "node ", number, ", but there are ", count);
    return isLeaf ? branches.count + number : number;
  };

  Ensemble ensemble{.targets = node.count("n_targets"), .describe = [first = features.size()](size_t each) {
                      return each < first ? "node " + std::to_string(each) : "leaf " + std::to_string(each - first);
                    }};
  for (auto [mode, nanIsTrue, feature, threshold, ifTrue, trueIsLeaf, ifFalse, falseIsLeaf] :
       llvm::zip(branches.checked("nodes_modes", numbersIn(node.tensor("nodes_modes").expectIntegers())),
                 branches.flags("nodes_missing_value_tracks_true"), features,
                 branches.checked("nodes_splits", numbersIn(node.tensor("nodes_splits"))),
                 branches.integers("nodes_truenodeids"), branches.integers("nodes_trueleafs"),
                 branches.integers("nodes_falsenodeids"), branches.integers("nodes_falseleafs"))) {
    if (mode < 0 || mode > static_cast<double>(Mode::Member))
      refuse("its attribute 'nodes_modes' must hold numbers from 0 to ", static_cast<int64_t>(Mode::Member));
    TreeNode &made = ensemble.nodes.emplace_back(TreeNode{static_cast<Mode>(mode), nanIsTrue == 1, feature, threshold});
    made.ifTrue = positionOf(ifTrue, trueIsLeaf, "nodes_truenodeids");
    made.ifFalse = positionOf(ifFalse, falseIsLeaf, "nodes_falsenodeids");
    if (made.mode == Mode::Member) {
      if (members.empty())
        refuse("its attribute 'membership_values' has no set for ", ensemble.describe(ensemble.nodes.size() - 1));
      made.members = members.take_until([](double member) { return std::isnan(member); });
      members = members.drop_front(std::min(made.members.size() + 1, members.size()));
    }
  }
  for (auto [target, weight] :
       llvm::zip(targets, leaves.checked("leaf_weights", numbersIn(node.tensor("leaf_weights"))))) {
    ensemble.votes.push_back({ensemble.nodes.size(), target, weight});
    ensemble.nodes.emplace_back();
  }
  for (int64_t root : node.integers("tree_roots"))
    ensemble.roots.push_back(positionOf(root, false, "tree_roots"));
  return ensemble;
}

/// In the order of TreeEnsemble's numbers for them.
enum class Aggregate : uint8_t { Average, Sum, Min, Max };

/// `scores` with a base value added to each column, if there are any.
Tensor withBases(Tensor scores, ArrayRef<double> bases) {
  if (bases.empty())
    return scores;
  expectLength("base_values", bases.size(), scores.size(1).constant().value(), "scores");
  return scores + tableOf(scores.emitter(), scores.emitter().getF64Type(), bases).cast(scores.element());
}

Tensor aggregated(Node &node, const Ensemble &ensemble, Aggregate aggregate, ArrayRef<double> bases = {}) {
  Combiner combiner = aggregate == Aggregate::Min   ? Combiner::Min
                      : aggregate == Aggregate::Max ? Combiner::Max
                                                    : Combiner::Sum;
  // Of several targets, ONNX Runtime gives a base value only to those that have a vote.
  bool needsVotes = !bases.empty() && ensemble.targets > 1;
  auto [totals, isVoted] = evaluate(ensemble, asRows(node.input(0)), combiner, needsVotes);
  if (aggregate == Aggregate::Average)
    totals = totals / static_cast<double>(ensemble.roots.size());
  totals = withBases(totals, bases);
  return needsVotes ? where(isVoted, totals, 0) : totals;
}

Tensor ensembleOfTrees(Node &node) {
  auto numbered = [&]<typename Enum>(StringRef attribute, Enum byDefault, Enum last) {
    return static_cast<Enum>(
        node.integerWithin(attribute, 0, llvm::to_underlying(last), llvm::to_underlying(byDefault)));
  };
  node.floatInput(0);
  std::vector<double> members =
      node.has("membership_values") ? numbersIn(node.tensor("membership_values")) : std::vector<double>();
  Tensor scores =
      aggregated(node, readByPositions(node, members), numbered("aggregate_function", Aggregate::Sum, Aggregate::Max));
  return transformed(scores, numbered("post_transform", Transform::None, Transform::Probit));
}

Tensor regress(Node &node) {
  auto aggregate = llvm::StringSwitch<Aggregate>(node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"}))
                       .Case("AVERAGE", Aggregate::Average)
                       .Case("MIN", Aggregate::Min)
                       .Case("MAX", Aggregate::Max)
                       .Default(Aggregate::Sum);
  Ensemble ensemble = readByIds(node, "target", node.count("n_targets"));
  return postTransformed(node, asFloat32(aggregated(node, ensemble, aggregate, numbersOf(node, "base_values"))));
}

/// Whether each row is of the second of two classes, as a column, and the scores of both.
struct Decision {
  Tensor isSecond, scores;
};

/// Converters give two classes one score, which they file under the first class though it is the second's. What
/// happens to other forms is ONNX Runtime's choice.
Decision decideBetweenTwo(const Ensemble &ensemble, const Scores &scores, ArrayRef<double> bases, Transform transform) {
  if (bases.size() > 2)
    expectLength("base_values", bases.size(), 2, "classes");
  auto hasVotes = [&](int64_t target) {
    return llvm::any_of(ensemble.votes, [&](const Vote &vote) { return vote.target == target; });
  };
  bool isProbability =
      hasVotes(0) != hasVotes(1) && llvm::none_of(ensemble.votes, [](const Vote &vote) { return vote.weight < 0; });
  auto decide = [&](Tensor score, Tensor both) { return Decision{less(isProbability ? 0.5 : 0, score), both}; };
  auto shown = [&](Tensor first, Tensor second) {
    return transformed(asFloat32(where(scores.isVoted, concat({first, second}, 1), 0)), transform);
  };
  Tensor first = scores.totals.slice(1, 0, 1), second = scores.totals.slice(1, 1, 1);
  Tensor based = withBases(first, bases.take_front());
  Decision alone =
      decide(based, bases.size() == 2 ? shown(based, second) : asFloat32(bothClasses(based, transform, isProbability)));
  if (!hasVotes(1))
    return alone;
  if (bases.size() == 2)
    second = withBases(first, bases.back());
  Decision paired = decide(second, shown(bases.size() == 2 ? -second : based, second));
  Tensor isPaired = scores.isVoted.slice(1, 1, 1);
  return {where(isPaired, paired.isSecond, alone.isSecond), where(isPaired, paired.scores, alone.scores)};
}

Outputs classify(Node &node) {
  Tensor labels = classLabels(node, "classlabels_int64s");
  Ensemble ensemble = readByIds(node, "class", labels.count().constant().value());
  std::vector<double> bases = numbersOf(node, "base_values");
  Scores scores = evaluate(ensemble, asRows(node.input(0)), Combiner::Sum, bases.empty() || ensemble.targets == 2);
  if (ensemble.targets == 2) {
    Decision decision = decideBetweenTwo(ensemble, scores, bases, transformOf(node));
    return {where(decision.isSecond.squeeze(1), labels.at(0, 1), labels.at(0, 0)), decision.scores};
  }
  // A class with neither a vote nor a base value cannot win.
  Tensor totals = withBases(scores.totals, bases);
  return {labels.take(bestOf(bases.empty() ? where(scores.isVoted, totals, -kInfinity) : totals), 0),
          postTransformed(node, asFloat32(totals))};
}

const Family kFamily{
    {"ai.onnx.ml.TreeEnsemble", ensembleOfTrees},
    {"ai.onnx.ml.TreeEnsembleClassifier", classify},
    {"ai.onnx.ml.TreeEnsembleRegressor", regress},
};

} // namespace
} // namespace pliant::importer
