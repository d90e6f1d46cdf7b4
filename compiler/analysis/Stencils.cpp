#include "compiler/analysis/Stencils.h"

#include "compiler/ir/Encoding.h"

namespace pliant {

std::optional<Stencil> Stencil::match(Operation *op) {
  constexpr int64_t kLongestUnrolledLine = 64;
  std::optional<Stencil> stencil;
  if (auto conv = llvm::dyn_cast_if_present<graph::ConvOp>(op)) {
    auto filter = typeOf(conv.getFilter()).getStaticShape();
    auto groups = static_cast<int64_t>(conv.getGroups());
    if (filter && groups > 1 && filter->end()[-2] == 1 && filter->back() == groups)
      stencil = {op, SmallVector<int64_t>(ArrayRef(*filter).drop_back(2)), conv.getStrides(), conv.getDilations(),
                 conv.getLow()};
  }
  if (auto window = llvm::dyn_cast_if_present<graph::WindowOp>(op); window && rankOf(window) > 2) {
    auto isUntouched = [&](int64_t axis) {
      return window.getSizes()[axis] == 1 && window.getStrides()[axis] == 1 && window.getLow()[axis] == 0 &&
             shapeOf(window)[axis] == shapeOf(window.getInput())[axis];
    };
    auto spatial = [](auto all) { return all.drop_front().drop_back(); };
    if (isUntouched(0) && isUntouched(rankOf(window) - 1))
      stencil = {op, SmallVector<int64_t>(spatial(window.getSizes())), spatial(window.getStrides()),
                 spatial(window.getDilations()), spatial(window.getLow())};
  }
  return stencil && stencil->taps.back() > 0 && stencil->taps.back() <= kLongestUnrolledLine ? stencil : std::nullopt;
}

bool isDepthwise(Operation *op) {
  auto conv = dyn_cast<graph::ConvOp>(op);
  return conv && conv.getGroups() > 1 && shapeOf(conv.getFilter()).end()[-2] == 1;
}

bool suitsWinograd(graph::ConvOp conv) {
  constexpr int64_t kLeastChannels = 24;
  // The method keeps 30 bits of a sum of bytes.
  constexpr int64_t kMostByteChannels = (1 << 29) / (9 * UINT8_MAX * -INT8_MIN);
  auto filter = typeOf(conv.getFilter()).getStaticShape();
  auto isOne = [](int64_t value) { return value == 1; };
  return filter && filter->size() == 4 && (*filter)[0] == 3 && (*filter)[1] == 3 &&
         std::min((*filter)[2], (*filter)[3]) >= kLeastChannels &&
         (elementOf(conv).isF32() || (isByteProduct(conv) && (*filter)[2] <= kMostByteChannels)) &&
         conv.getGroups() == 1 && llvm::all_of(conv.getStrides(), isOne) && llvm::all_of(conv.getDilations(), isOne) &&
         !conv->hasAttr(kPlainAttr);
}

} // namespace pliant
