#include "compiler/engine/IndexChecks.h"

#include "compiler/analysis/Splat.h"
#include "compiler/ir/Builder.h"
#include "compiler/ir/Source.h"

namespace pliant {
namespace {

struct Site {
  graph::GatherOp gather;
  Dim extent;
  Value indices;
};

bool isKnownToFit(Value indices, Dim extent) {
  if (auto iota = indices.getDefiningOp<graph::IotaOp>())
    return provablyLessEqual(shapeOf(iota)[iota.getAxis()], extent);
  auto dense = llvm::dyn_cast_if_present<mlir::DenseIntElementsAttr>(denseOf(indices));
  int64_t least = extent.range().least;
  return dense && llvm::all_of(dense, [&](const llvm::APInt &index) { return index.sge(-least) && index.slt(least); });
}

SmallVector<Site> sitesIn(const Cluster &cluster) {
  SmallVector<Site> sites;
  for (Operation *op : cluster.owned) {
    auto gather = dyn_cast<graph::GatherOp>(op);
    if (!gather)
      continue;
    auto next = gather.getIndices().begin();
    for (auto [source, extent] : llvm::zip(gather.getSources(), shapeOf(gather.getInput()))) {
      if (source >= 0)
        continue;
      Value indices = *next++;
      while (cluster.ops.contains(indices.getDefiningOp()) &&
             isa<graph::BroadcastOp, graph::ReshapeOp, graph::TransposeOp>(indices.getDefiningOp()))
        indices = indices.getDefiningOp()->getOperand(0);
      if (!isKnownToFit(indices, extent))
        sites.push_back({gather, extent, indices});
    }
  }
  return sites;
}

} // namespace

void addIndexChecks(Cluster &cluster, int64_t &count) {
  SmallVector<Site> sites = sitesIn(cluster);
  if (sites.empty())
    return;
  GraphBuilder b(sites.front().gather.getLoc(), cluster.next);
  Operation *last = cluster.next->getPrevNode();
  SmallVector<Value> extremes;
  Shape symbols;
  for (const Site &site : sites)
    for (graph::Combiner combiner : {graph::Combiner::Min, graph::Combiner::Max}) {
      Value flat =
          b.make<graph::ReshapeOp>(elementOf(site.indices), typeOf(site.indices).getNumElements(), site.indices);
      // One more index, which passes its check, keeps the engine from reducing nothing.
      Value padded = b.concat(
          {b.convert(flat, b.getI64Type()), b.full(b.getI64Type(), Dim(1), combiner == graph::Combiner::Min ? 0 : -1)},
          0);
      extremes.push_back(b.reduce(combiner, padded, 0));
      symbols.push_back(Dim::symbol("extreme index " + std::to_string(count++), {}));
    }
  Value all = b.concat(extremes, 0);
  for (Operation *op = last->getNextNode(); op != cluster.next; op = op->getNextNode()) {
    cluster.ops.insert(op);
    cluster.owned.push_back(op);
  }

  cluster.next = graph::BindOp::create(b, all, ArrayRef(symbols));
  for (auto [number, symbol] : llvm::enumerate(symbols)) {
    Site site = sites[number / 2];
    Dim room = number % 2 == 0 ? symbol + site.extent : site.extent - 1 - symbol;
    std::string place = " in " + describeNode(site.gather.getLoc());
    graph::CheckOp::create(b, ArrayRef(room),
                           b.getStrArrayAttr({"index ", " is out of range for an axis of size ", place}),
                           ArrayRef<Dim>{symbol, site.extent});
  }
}

} // namespace pliant
