// A `graph.forest` knows one test: whether an unsigned key is above a threshold. So each feature becomes a key that is
// ordered as its values are, and each branch a binary search among the ranges of keys that send it one way. A NaN's key
// is the lowest or the highest, and a feature whose branches need both gets two columns.
#include "compiler/import/ops/Forest.h"

#include "compiler/import/ops/Classical.h"

#include <unordered_map>

namespace pliant::importer {
namespace {

using graph::ForestOp;
using Mode = TreeNode::Mode;

/// These keep a small model with wild attributes from taking all memory.
constexpr int64_t kMostTargets = 1 << 24, kMostValues = 1 << 28;

bool isBranch(const TreeNode &node) { return node.mode != Mode::Leaf; }

/// The nodes that the roots lead to, tree by tree and depth first, each after all that lead to it.
struct Order {
  explicit Order(const Ensemble &ensemble) : parents(ensemble.nodes.size()) {
    enum class State : uint8_t { New, Open, Done };
    std::vector<State> states(ensemble.nodes.size());
    std::vector<size_t> stack(ensemble.roots);
    for (size_t root : ensemble.roots)
      ++parents[root];
    while (!stack.empty()) {
      size_t position = stack.back();
      const TreeNode &node = ensemble.nodes[position];
      if (states[position] != State::New) {
        if (std::exchange(states[position], State::Done) == State::Open)
          nodes.push_back(position);
        stack.pop_back();
        continue;
      }
      states[position] = State::Open;
      if (isBranch(node))
        for (size_t child : {node.ifTrue, node.ifFalse}) {
          if (states[child] == State::Open)
            refuse("its trees have a cycle: ", ensemble.describe(position), " leads back to ",
                   ensemble.describe(child));
          ++parents[child];
          if (states[child] == State::New)
            stack.push_back(child);
        }
    }
    std::ranges::reverse(nodes);
  }

  std::vector<size_t> nodes;
  std::vector<int64_t> parents; ///< How many ways lead to each node.
};

/// The keys of floats of 32 or 64 bits: the middle of the unsigned range, plus or minus the bits of the magnitude.
struct Keys {
  uint64_t middle() const { return uint64_t{1} << (isDouble ? 63 : 31); }
  uint64_t highest() const { return middle() - 1 + middle(); }
  Type type(Emitter &emitter) const { return emitter.getIntegerType(isDouble ? 64 : 32, /*isSigned=*/false); }

  /// The greatest key whose value is at most `bound`, or below it. `bound` need not be a value of the type.
  uint64_t upTo(double bound, bool isStrict) const {
    double nearest = isDouble ? bound : static_cast<float>(bound);
    uint64_t magnitude = isDouble ? std::bit_cast<uint64_t>(std::abs(nearest))
                                  : std::bit_cast<uint32_t>(std::abs(static_cast<float>(nearest)));
    return (nearest < 0 ? middle() - magnitude : middle() + magnitude) -
           (isStrict ? nearest >= bound : nearest > bound);
  }

  Tensor table(Emitter &emitter, ArrayRef<uint64_t> numbers) const {
    return isDouble ? tableOf(emitter, type(emitter), numbers)
                    : tableOf<uint32_t>(emitter, type(emitter), std::vector<uint32_t>(numbers.begin(), numbers.end()));
  }

  Tensor of(Tensor x, Tensor keyOfNan) const {
    Tensor magnitude = abs(x).bitcast(type(x.emitter())), zero = table(x.emitter(), middle()).scalar();
    return where(isNan(x), keyOfNan, where(less(x, 0), zero - magnitude, zero + magnitude));
  }

  bool isDouble;
};

/// A branch as ranges of keys that lead by turns to one node and the other.
struct Ranges {
  /// The last key of each range but the last.
  SmallVector<uint64_t> ends;
  std::array<size_t, 2> nodes; ///< For the ranges of even and of odd number.
  bool nanIsHighest = true;
};

/// The `nodes` of a `graph.forest`, which open with a slot for each root and then one for a leaf with no votes.
class NodeTable {
public:
  NodeTable(const Ensemble &ensemble, const Order &order, Keys keys)
      : ensemble(ensemble), order(order), keys(keys), entries(ensemble.nodes.size()),
        depths(ensemble.nodes.size(), -1) {
    for (size_t root : ensemble.roots)
      fill(addSlots(1), root, 0);
    // Two siblings then share a cache line.
    addSlots(2 - ensemble.roots.size() % 2);
    for (size_t position : order.nodes)
      if (isBranch(ensemble.nodes[position]) && depths[position] >= 0)
        addBranch(position);
  }

  /// `valuesOf` gives the row of a leaf's values, or with none, that of the leaf with no votes.
  std::vector<uint64_t> finish(llvm::function_ref<uint64_t(std::optional<size_t>)> valuesOf) const {
    std::vector<uint64_t> fields;
    for (auto [number, slot] : llvm::enumerate(slots)) {
      std::optional<Test> test = slot.node ? entries[*slot.node] : slot.test;
      std::array<uint64_t, ForestOp::kFields> own{};
      own[ForestOp::kColumn] = test ? test->column : 0;
      own[ForestOp::kThreshold] = test ? test->threshold : keys.highest();
      own[ForestOp::kNext] = test ? test->next : number;
      own[ForestOp::kValue] = test ? 0 : valuesOf(slot.node);
      llvm::append_range(fields, own);
    }
    return fields;
  }

  Axes features;                   ///< For each column of keys.
  SmallVector<uint64_t> keysOfNan; ///< Likewise.
  int64_t depth = 0;

private:
  struct Test {
    uint64_t column, threshold, next;
  };
  /// Holds a node of the ensemble, a test within a branch's search, or neither. Sharing a node takes only a slot.
  struct Slot {
    std::optional<size_t> node;
    std::optional<Test> test;
  };

  size_t addSlots(size_t count) {
    slots.resize(slots.size() + count);
    return slots.size() - count;
  }

  void fill(size_t slot, size_t node, int64_t steps) {
    slots[slot].node = node;
    depths[node] = std::max(depths[node], steps);
    depth = std::max(depth, steps);
  }

  void addBranch(size_t position) {
    int64_t feature = ensemble.nodes[position].feature;
    if (feature < 0 || feature > INT32_MAX)
      refuse(ensemble.describe(position), " tests the impossible feature ", feature);
    Ranges ranges = rangesOf(ensemble.nodes[position]);
    auto [column, isNew] = columns.try_emplace(2 * feature + ranges.nanIsHighest, features.size());
    if (isNew) {
      features.push_back(feature);
      keysOfNan.push_back(ranges.nanIsHighest ? keys.highest() : 0);
    }
    entries[position] = search(ranges, column->second, 0, ranges.ends.size(), depths[position]);
  }

  /// Among the ranges from `first` to `last`, which are at least two.
  Test search(const Ranges &ranges, uint64_t column, size_t first, size_t last, int64_t steps) {
    size_t middle = (first + last) / 2, next = addSlots(2);
    for (auto [slot, from, to] : {std::array{next, first, middle}, {next + 1, middle + 1, last}}) {
      if (from == to) {
        fill(slot, ranges.nodes[from % 2], steps + 1);
      } else {
        Test inner = search(ranges, column, from, to, steps + 1);
        slots[slot].test = inner;
      }
    }
    return {column, ranges.ends[middle], next};
  }

  Ranges rangesOf(TreeNode node) const {
    Ranges ranges;
    bool startsTrue = node.mode == Mode::Unequal;
    if (node.mode >= Mode::Equal) {
      ranges.ends = endsAround(takeMembers(node));
      node.isTrueForNan |= node.mode == Mode::Unequal;
    } else if (!std::isnan(node.threshold)) {
      ranges.ends = {keys.upTo(node.threshold, node.mode == Mode::Below || node.mode == Mode::AtLeast)};
      startsTrue = node.mode == Mode::AtMost || node.mode == Mode::Below;
    }
    ranges.nodes = {startsTrue ? node.ifTrue : node.ifFalse, startsTrue ? node.ifFalse : node.ifTrue};
    if (bool endsTrue = startsTrue == (ranges.ends.size() % 2 == 0); endsTrue != node.isTrueForNan) {
      if (startsTrue == node.isTrueForNan)
        ranges.nanIsHighest = false;
      else
        ranges.ends.push_back(keys.highest() - 1);
    }
    if (ranges.ends.empty())
      ranges.ends.push_back(keys.highest());
    return ranges;
  }

  /// Converters write a set of categories as a chain of tests for equality, which `node` comes to stand for.
  SmallVector<double> takeMembers(TreeNode &node) const {
    if (node.mode != Mode::Equal)
      return node.mode == Mode::Member ? SmallVector<double>(node.members) : SmallVector{node.threshold};
    SmallVector<double> members{node.threshold};
    for (;;) {
      const TreeNode &next = ensemble.nodes[node.ifFalse];
      if (next.mode != Mode::Equal || next.feature != node.feature || next.ifTrue != node.ifTrue ||
          order.parents[node.ifFalse] != 1)
        return members;
      members.push_back(next.threshold);
      node.isTrueForNan |= next.isTrueForNan;
      node.ifFalse = next.ifFalse;
    }
  }

  SmallVector<uint64_t> endsAround(SmallVector<double> members) const {
    llvm::erase_if(members, [](double member) { return std::isnan(member); });
    llvm::sort(members);
    members.erase(llvm::unique(members), members.end());
    SmallVector<uint64_t> ends;
    for (double member : members)
      if (uint64_t before = keys.upTo(member, true), own = keys.upTo(member, false); before != own)
        ends.append({before, own});
    return ends;
  }

  const Ensemble &ensemble;
  const Order &order;
  Keys keys;
  std::vector<Slot> slots;
  std::vector<std::optional<Test>> entries; ///< The first test of each branch.
  std::vector<int64_t> depths;              ///< The most steps to each node; -1 while no slot holds it.
  llvm::DenseMap<int64_t, uint64_t> columns;
};

/// The `roots` and `values` of a `graph.forest`, for the targets that have votes. Where each tree serves one target, as
/// in boosting, a target is a group of trees and a leaf has one value. Otherwise a leaf has a value for each target.
class Tally {
public:
  Tally(const Ensemble &ensemble, const Order &order, Combiner combiner, bool notesVotes)
      : votes(ensemble.votes), combiner(combiner) {
    for (const Vote &vote : votes)
      if (vote.target < 0 || vote.target >= ensemble.targets)
        refuse(ensemble.describe(vote.leaf), " has a weight for class or target ", vote.target, ", but there are ",
               ensemble.targets);
    // Old converters gave weights to branches too.
    llvm::erase_if(votes, [&](const Vote &vote) { return isBranch(ensemble.nodes[vote.leaf]); });
    llvm::sort(votes, [](const Vote &a, const Vote &b) { return a.leaf < b.leaf; });
    places.assign(ensemble.targets, -1);
    for (const Vote &vote : votes)
      if (places[vote.target] < 0)
        places[vote.target] = used++;
    formGroups(ensemble, order);
    width = groups == 1 ? std::max<int64_t>(used, 1) : 1;
    hasFlags = notesVotes && llvm::any_of(order.nodes, [&](size_t position) {
                 return !isBranch(ensemble.nodes[position]) && !fillsRow(position);
               });
  }

  /// The row of a leaf's values, which equal leaves share.
  uint64_t rowOf(std::optional<size_t> leaf) {
    SmallVector<double> row(width * (1 + hasFlags), identity());
    for (const Vote &vote : leaf ? votesOf(*leaf) : ArrayRef<Vote>()) {
      double &value = row[columnOf(vote)];
      value = combiner == Combiner::Sum   ? value + vote.weight
              : combiner == Combiner::Min ? std::min(value, vote.weight)
                                          : std::max(value, vote.weight);
      if (hasFlags)
        row[width + columnOf(vote)] = 1;
    }
    auto [known, isNew] = rows.try_emplace(
        std::string(reinterpret_cast<const char *>(row.data()), row.size() * sizeof(double)), rows.size());
    if (isNew)
      llvm::append_range(values, row);
    if (std::ssize(values) > kMostValues)
      refuse("its leaves need more than ", kMostValues, " values, at one for each target");
    return known->second;
  }

  double identity() const { return combiner == Combiner::Sum ? 0 : combiner == Combiner::Min ? kInfinity : -kInfinity; }

  Axes places; ///< Of each target among those that have votes, or -1.
  int64_t used = 0, groups = 1, width = 1;
  bool hasFlags = false; ///< Whether a row goes on with as many values that are 1 where it has a vote.
  std::vector<uint64_t> roots;
  std::vector<double> values;

private:
  ArrayRef<Vote> votesOf(size_t leaf) const {
    auto found = std::ranges::equal_range(votes, leaf, {}, &Vote::leaf);
    return {std::to_address(found.begin()), found.size()};
  }

  int64_t columnOf(const Vote &vote) const { return groups == 1 ? places[vote.target] : 0; }

  bool fillsRow(size_t leaf) const {
    llvm::SmallDenseSet<int64_t, 16> filled;
    for (const Vote &vote : votesOf(leaf))
      filled.insert(columnOf(vote));
    return std::ssize(filled) == width;
  }

  void formGroups(const Ensemble &ensemble, const Order &order) {
    constexpr int64_t kNone = -1, kSeveral = -2;
    auto joined = [](int64_t a, int64_t b) { return a == kNone || a == b ? b : b == kNone ? a : kSeveral; };
    std::vector<int64_t> served(ensemble.nodes.size(), kNone);
    for (const Vote &vote : votes)
      served[vote.leaf] = joined(served[vote.leaf], places[vote.target]);
    for (size_t position : llvm::reverse(order.nodes))
      if (const TreeNode &node = ensemble.nodes[position]; isBranch(node))
        served[position] = joined(served[node.ifTrue], served[node.ifFalse]);

    size_t trees = ensemble.roots.size(), longest = 0;
    std::vector<std::vector<uint64_t>> members(used);
    roots.assign(llvm::seq(trees).begin(), llvm::seq(trees).end());
    for (auto [tree, root] : llvm::enumerate(ensemble.roots)) {
      if (served[root] < 0)
        return;
      members[served[root]].push_back(tree);
      longest = std::max(longest, members[served[root]].size());
    }
    // Groups are padded to one length with the leaf that has no votes, which must not be most of the work.
    if (longest * used > 2 * trees || llvm::any_of(members, [](const auto &group) { return group.empty(); }))
      return;
    groups = used;
    roots.clear();
    for (std::vector<uint64_t> &group : members) {
      group.resize(longest, trees);
      llvm::append_range(roots, group);
    }
  }

  std::vector<Vote> votes;
  Combiner combiner;
  std::unordered_map<std::string, uint64_t> rows;
};

Tensor keysFor(Tensor x, const NodeTable &table, Keys keys) {
  Emitter &emitter = x.emitter();
  if (table.features.empty())
    return keys.table(emitter, 0).expand({x.size(0), 1});
  int64_t last = *llvm::max_element(table.features);
  emitter.require(x.size(1) - 1 - last, "its trees test feature ", last, ", but its input has ", x.size(1),
                  " features");
  Tensor tested = x.take(tableOf(emitter, table.features), 1);
  return keys.of(keys.isDouble ? tested : asFloat32(tested), keys.table(emitter, table.keysOfNan));
}

} // namespace

Scores evaluate(const Ensemble &ensemble, Tensor x, Combiner combiner, bool isWanted) {
  Emitter &emitter = x.emitter();
  if (ensemble.roots.empty())
    refuse("has no trees");
  if (ensemble.targets > kMostTargets)
    refuse("has ", ensemble.targets, " classes or targets, and Pliant takes at most ", kMostTargets);
  Keys keys{x.expectNumbers().element().isF64()};
  Order order(ensemble);
  NodeTable table(ensemble, order, keys);
  Tally tally(ensemble, order, combiner, isWanted || combiner != Combiner::Sum);

  auto matrix = [](Tensor list, Dim columns) { return list.reshape({floorDiv(list.count(), columns), columns}); };
  Tensor nodes = matrix(keys.table(emitter, table.finish([&](auto leaf) { return tally.rowOf(leaf); })),
                        static_cast<int64_t>(ForestOp::kFields));
  Tensor roots = matrix(keys.table(emitter, tally.roots), std::ssize(tally.roots) / tally.groups);
  Tensor values = matrix(keys.isDouble ? tableOf<double>(emitter, emitter.getF64Type(), tally.values)
                                       : tableOf(emitter, std::vector<float>(tally.values.begin(), tally.values.end())),
                         tally.width * (1 + tally.hasFlags));
  Dim rows = x.size(0);
  Tensor walked(emitter, emitter.make<ForestOp>(values.element(), {rows, tally.groups, values.size(1)}, combiner,
                                                keysFor(x, table, keys).value(), nodes.value(), roots.value(),
                                                values.value(), table.depth));

  auto byTarget = [&](int64_t first) {
    Tensor compact = walked.slice(2, first, tally.width).reshape({rows, tally.groups * tally.width});
    return llvm::equal(tally.places, llvm::seq(ensemble.targets))
               ? compact
               : compact.take(maximum(tableOf(emitter, tally.places), 0), 1);
  };
  Tensor isVoted = lessEqual(0, tableOf(emitter, tally.places)).unsqueeze(0);
  if (tally.hasFlags)
    isVoted = isVoted & !equal(byTarget(tally.width), tally.identity());
  bool isWhole = !tally.hasFlags && tally.used == ensemble.targets;
  return {isWhole ? byTarget(0) : where(isVoted, byTarget(0), 0), isVoted};
}

} // namespace pliant::importer
