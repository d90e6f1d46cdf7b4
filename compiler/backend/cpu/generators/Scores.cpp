#include "compiler/backend/cpu/generators/Scores.h"

#include "compiler/analysis/Access.h"

namespace pliant::cpu {
namespace {

/// Whether what an element of `tensor` is computed from changes with `leaf`.
bool variesWith(Value tensor, ArrayRef<Dim> batchIndex, Dim leaf) {
  Index index = loopIndex(shapeOf(tensor));
  llvm::copy(batchIndex, index.begin());
  for (auto &[value, accesses] : collectAccesses({tensor, index}))
    if (!isView(value.getDefiningOp()) && !value.getDefiningOp<graph::MapOp>())
      for (const Access &access : accesses)
        if (usesLeaf(access.index, leaf))
          return true;
  return false;
}

} // namespace

Scores::Scores(graph::AttentionOp attention) : tensor(attention.getScores()), root(loopIndex(shapeOf(tensor))) {
  auto matmuls = attention->getBlock()->getOps<graph::MatmulOp>();
  if (!matmuls.empty()) {
    graph::MatmulOp matmul = *matmuls.begin();
    product.emplace(matmul);
    productIndex = collectAccesses({tensor, root}, matmul)[matmul][0].index;
  }

  constexpr int64_t kMostSharing = 128;
  Index batch(ArrayRef(root).drop_back(2));
  int64_t heads = batch.empty() ? 1 : shapeOf(tensor).end()[-3].constant().value_or(1);
  for (int64_t count = std::min(heads, kMostSharing); count > 1 && sharingHeads == 1; --count) {
    if (heads % count != 0)
      continue;
    Dim member = Dim::index("member", count);
    batch.back() = Dim::index("group", heads / count) * count + member;
    if (!variesWith(attention.getValues(), batch, member) &&
        !(product && variesWith(product->right, productBatch(batch), member)))
      sharingHeads = count;
  }
}

Index Scores::productBatch(ArrayRef<Dim> batchIndex) const {
  return llvm::map_to_vector(ArrayRef(productIndex).drop_back(2), [&](Dim position) {
    return position.substitute([&](Dim leaf) {
      size_t axis = llvm::find(root, leaf) - root.begin();
      return axis < batchIndex.size() ? batchIndex[axis] : leaf;
    });
  });
}

} // namespace pliant::cpu
