#include "compiler/import/ops/Groups.h"

#include "compiler/import/Elementwise.h"
#include "compiler/import/Loop.h"
#include "compiler/ir/Encoding.h"
#include "compiler/ir/Source.h"

namespace pliant::importer {
namespace {

Dim pitchOf(Dim outputs) { return outputs.constant() ? roundUp(outputs, Coding::kColumns) : outputs; }

} // namespace

Tensor byGroup(Tensor x, Tensor choices, Dim groups, llvm::function_ref<Tensor(Dim, Tensor)> body) {
  Emitter &emitter = x.emitter();
  std::string stem = nodeNames(emitter.getLoc()).front();
  Tensor all = choices.flatten().toInt64(), order = all.order(0, all.size(0));
  Tensor sorted = x.take(order / choices.size(1), 0);
  Tensor counts =
      all.scalarLike(0).expand(groups).scatter(all, -1, all.scalarLike(1).expand(all.shape()), Combiner::Sum);
  Tensor chosen = counts.nonZero(stem + ".groups"), starts = counts.scan(Combiner::Sum, 0) - counts;
  Tensor runs = concat({counts.positions(0).unsqueeze(1), starts.unsqueeze(1), counts.unsqueeze(1)}, 1).take(chosen, 0);
  Looped looped = repeat(emitter, chosen.size(0), {}, [&](Dim number, const Tensors &) {
    Value own = runs.at(0, number).value();
    emitter.nameValue(own, stem + ".run");
    Shape run = emitter.bind(own, kAnySize);
    return Trip{.rows = {body(groups == 1 ? 0 : run[0], sorted.slice(0, run[1], run[2]))}, .joinsRows = true};
  });
  Tensor results = looped.stacked[0];
  return results.take(inverted(order), 0).reshape({choices.size(0), choices.size(1), results.size(1)});
}

Tensor stackGroups(Tensor perGroup) {
  Dim pitch = pitchOf(perGroup.size(1));
  return perGroup.withLength(1, pitch).reshape({perGroup.size(0) * pitch, perGroup.size(2)});
}

Tensor GroupedWeights::times(Tensor rows, Dim group) const {
  return matmul(rows, matrix.slice(1, group * pitchOf(outputs), outputs));
}

} // namespace pliant::importer
