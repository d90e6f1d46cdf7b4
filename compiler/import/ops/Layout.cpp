// The same elements in another arrangement.
#include "compiler/import/Branch.h"
#include "compiler/import/Contents.h"
#include "compiler/import/InputSizes.h"
#include "compiler/import/Trust.h"
#include "compiler/import/ops/Operators.h"
#include "compiler/shape/Namesakes.h"

namespace pliant::importer {
namespace {

Shape sizesInput(Node &node, size_t position) {
  return node.input(position).expectIntegers().expectRank(0, 1).contents();
}

/// Whether an entry of a Reshape's shape must be tested for the special values 0 and -1. That hides from the algebra
/// which sizes are the same. So an entry that follows from the tensor's own sizes is taken at its word, behind a check.
bool mayBeSpecial(Dim entry, ArrayRef<Dim> entries, Tensor x) {
  if (entry.constant() || usesSignedData(entry))
    return true;
  Dim count = asDeclared(x.count()), named = 1;
  for (Dim each : entries)
    named = named * (each.constant() && each.constant() < 1 ? 1 : asDeclared(each));
  if (mod(count, named) == 0)
    return false;
  // Beside a -1, a size that was copied in its place would fit too.
  if (llvm::is_contained(entries, -1) && !followsProduct(x))
    return true;
  auto isOwn = [&](const Atom *leaf) { return count.uses(Dim::of(leaf)); };
  return !x.emitter().knows(entry) || !llvm::all_of(asDeclared(entry).leaves(), isOwn);
}

Tensor reshape(Node &node) {
  Emitter &emitter = node.emitter();
  Tensor x = node.input(0);
  Shape given = sizesInput(node, 1), sizes, inferred;
  bool zeroCopies = !node.flag("allowzero");
  Message fault = Message::of("cannot reshape ", x.shape(), " to ", given);
  for (auto [axis, entry] : llvm::enumerate(given)) {
    bool isTested = mayBeSpecial(entry, given, x);
    emitter.require(min(entry, 0) + int64_t{isTested}, fault);
    inferred.push_back(isTested ? isLess(entry, 0) : 0);
    Dim size = max(entry, 0);
    if (zeroCopies && std::cmp_less(axis, x.rank())) {
      Dim copied = x.shape()[axis];
      if (isTested)
        size = max(size, isEqual(entry, 0) * copied);
      else if (size != copied)
        emitter.require(size - min(copied, 1), fault, ", where a computed 0 would copy a size");
    } else if (zeroCopies && isTested) {
      emitter.require(-isEqual(entry, 0), fault);
    }
    sizes.push_back(size);
  }
  Dim others = 1, unknowns = 0;
  for (auto [size, isInferred] : llvm::zip(sizes, inferred)) {
    others = others * max(size, isInferred);
    unknowns = unknowns + isInferred;
  }
  emitter.require(1 - unknowns, fault);
  Dim quotient = floorDiv(x.count(), others);
  for (auto [size, isInferred] : llvm::zip(sizes, inferred))
    size = max(size, isInferred * quotient);
  trustReshape(x, sizes);
  emitter.requireEqual(x.count(), product(sizes), fault);
  return x.reshape(sizes);
}

Tensor flatten(Node &node) {
  Tensor x = node.input(0);
  int64_t axis = node.integer("axis", 1);
  axis = axis == x.rank() ? axis : normalizeAxis(axis, x.rank());
  return x.reshape({product(x.shape().take_front(axis)), product(x.shape().drop_front(axis))});
}

Tensor squeeze(Node &node) {
  Tensor x = node.input(0);
  if (std::optional<Axes> axes = node.axes("axes", 1, 13); axes && !axes->empty())
    return x.squeeze(*axes);
  Axes ones;
  for (int64_t axis : llvm::seq(x.rank())) {
    Dim isOne = isEqual(x.size(axis), 1);
    if (node.emitter().knows(isOne - 1))
      ones.push_back(axis);
    else if (!node.emitter().knows(-isOne))
      throw RankDepends{isOne, Message::of("names no axes, and the dynamic axis ", axis, " of ", x.shape(),
                                           " would change its rank; name the axes or fix that dimension")};
  }
  return x.squeeze(ones);
}

Tensor unsqueeze(Node &node) {
  std::optional<Axes> axes = node.axes("axes", 1, 13);
  if (!axes)
    refuse("lacks its axes");
  return node.input(0).unsqueeze(*axes);
}

Tensor transpose(Node &node) {
  Tensor x = node.input(0);
  return x.transpose(node.integers("perm", llvm::to_vector(llvm::reverse(axisRange(0, x.rank())))));
}

Shape nonNegativeSizes(Node &node, ArrayRef<Dim> given) {
  return llvm::map_to_vector(given,
                             [&](Dim size) { return node.emitter().requireSize(size, given, " has a negative size"); });
}

Tensor expand(Node &node) {
  Tensor x = node.input(0);
  Shape given = nonNegativeSizes(node, sizesInput(node, 1)), shape = broadcastShapes(x.shape(), given);
  for (auto [size, result] : llvm::zip(given, ArrayRef(shape).take_back(given.size())))
    node.emitter().require(-broadcastFault(size, result), "cannot broadcast ", x.shape(), " with ", given);
  return x.expand(shape);
}

Tensor tile(Node &node) {
  Tensor x = node.input(0);
  Shape repeats = nonNegativeSizes(node, sizesInput(node, 1));
  if (std::ssize(repeats) != x.rank())
    refuse("cannot repeat ", x.shape(), " by ", repeats);
  for (int64_t axis : llvm::seq(x.rank())) {
    Tensor once = x.unsqueeze(axis);
    x = once.expand(once.shapeWith(axis, repeats[axis])).reshape(x.shapeWith(axis, x.size(axis) * repeats[axis]));
  }
  return x;
}

Tensors split(Node &node) {
  Tensor x = node.input(0);
  int64_t axis = node.integer("axis", 0), parts = static_cast<int64_t>(node.outputCount());
  Dim length = x.size(axis);
  Shape sizes = node.list("split", 1, 13).value_or(Shape());
  if (sizes.empty()) {
    if (node.integer("num_outputs", parts) != parts)
      refuse("its attribute 'num_outputs' differs from its ", parts, " outputs");
    sizes.assign(parts, node.opset() < 18 ? floorDiv(length, parts) : ceilDiv(length, parts));
    if (node.opset() >= 18)
      sizes.back() = length - (parts - 1) * sizes.back();
  }
  Message fault = Message::of("cannot split axis ", axis, " of ", x.shape(), " into ", sizes);
  if (std::ssize(sizes) != parts)
    refuse(fault, " for its ", parts, " outputs");
  Shape starts{0};
  for (Dim &size : sizes) {
    size = node.emitter().requireSize(size, fault);
    starts.push_back(starts.back() + size);
  }
  node.emitter().requireEqual(starts.back(), length, fault);
  Tensors outputs;
  for (auto [start, size] : llvm::zip(starts, sizes))
    outputs.push_back(x.slice(axis, start, size));
  return outputs;
}

/// The size along `other` of the first part that is not empty along `axis`, or else of the first.
Dim firstRealSize(ArrayRef<Tensor> parts, int64_t axis, int64_t other) {
  Dim first = parts.front().size(other), size = first, before = 0;
  for (Tensor part : parts) {
    Dim through = before + part.size(axis);
    size = size + (min(through, 1) - min(before, 1)) * (part.size(other) - first);
    before = through;
  }
  return max(size, 0);
}

bool isFull(Tensor part, int64_t axis) { return part.emitter().knows(part.size(axis) - 1); }

/// The part whose sizes the others must have, if one can be chosen when compiling. What a product has computed is no
/// placeholder, and a long formula for its sizes would slow all that follows.
std::optional<Tensor> leaderOf(ArrayRef<Tensor> parts, int64_t axis) {
  constexpr size_t kMostCandidates = 8;
  for (Tensor part : parts)
    if (isFull(part, axis))
      return part;
  for (Tensor part : llvm::reverse(parts))
    if (followsProduct(part))
      return part;
  return parts.size() > kMostCandidates ? std::optional(parts.back()) : std::nullopt;
}

/// The result's size along `other`. A number says more than a formula, unless it may be a placeholder's 1.
Dim commonSize(ArrayRef<Tensor> parts, std::optional<Tensor> leader, int64_t axis, int64_t other) {
  if (leader && leader->size(other).constant())
    return leader->size(other);
  for (Tensor part : parts)
    if (Dim size = part.size(other); size.constant() && (size != 1 || isFull(part, axis)))
      return size;
  return leader ? leader->size(other) : firstRealSize(parts, axis, other);
}

/// A part that is empty along the axis need not agree with the rest along the others. So a caller can start a cache
/// with any empty tensor.
Tensor concatenate(Node &node) {
  Emitter &emitter = node.emitter();
  Tensors parts = node.inputs();
  int64_t rank = parts.front().rank(), axis = normalizeAxis(node.integer("axis"), rank);
  for (Tensor part : parts)
    part.expectElementOf(parts.front()).expectRank(rank);
  if (auto isEmpty = [&](Tensor part) { return part.size(axis) == 0; }; !llvm::all_of(parts, isEmpty))
    llvm::erase_if(parts, isEmpty);
  if (llvm::all_equal(llvm::map_to_vector(parts, [&](Tensor part) { return part.shapeWith(axis, 0); })))
    return concat(parts, axis);

  std::optional<Tensor> leader = leaderOf(parts, axis);
  Shape shape;
  for (int64_t other : llvm::seq(rank))
    shape.push_back(commonSize(parts, leader, axis, other));
  for (Tensor &part : parts) {
    shape[axis] = part.size(axis);
    if (isFull(part, axis)) {
      part = part.conform(shape, "a part to join");
      continue;
    }
    for (auto [own, wanted] : llvm::zip(part.shape(), shape)) {
      emitter.require(-min(shape[axis], abs(own - wanted)), "a part to join has shape ", part.shape(),
                      ", but must have shape ", shape);
      emitter.inputSizes->noteNumber(own, wanted);
    }
    part = Tensor(emitter, emitter.reshape(part.value(), shape));
  }
  return concat(parts, axis);
}

Tensor depthToSpace(Node &node) {
  Tensor x = node.input(0).expectRank(4);
  Dim block = node.count("blocksize"), n = x.size(0), h = x.size(2), w = x.size(3);
  Dim c = floorDiv(x.size(1), block * block);
  Tensor blocks = node.choice("mode", {"DCR", "CRD"}) == "DCR"
                      ? x.reshape({n, block, block, c, h, w}).transpose({0, 3, 4, 1, 5, 2})
                      : x.reshape({n, c, block, block, h, w}).transpose({0, 1, 4, 2, 5, 3});
  return blocks.reshape({n, c, h * block, w * block});
}

Tensor spaceToDepth(Node &node) {
  Tensor x = node.input(0).expectRank(4);
  Dim block = node.count("blocksize"), n = x.size(0), c = x.size(1);
  Dim h = floorDiv(x.size(2), block), w = floorDiv(x.size(3), block);
  Axes order = node.choice("mode", {"DCR", "CRD"}) == "DCR" ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4};
  return x.reshape({n, c, h, block, w, block}).transpose(order).reshape({n, c * block * block, h, w});
}

const Family kFamily{
    {"Concat", concatenate}, {"DepthToSpace", depthToSpace}, {"Expand", expand},       {"Flatten", flatten},
    {"Reshape", reshape},    {"SpaceToDepth", spaceToDepth}, {"Split", split},         {"Squeeze", squeeze},
    {"Tile", tile},          {"Transpose", transpose},       {"Unsqueeze", unsqueeze},
};

} // namespace
} // namespace pliant::importer
