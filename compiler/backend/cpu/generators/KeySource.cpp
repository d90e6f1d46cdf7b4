#include "compiler/backend/cpu/generators/KeySource.h"

#include "compiler/backend/cpu/emit/Pages.h"
#include "runtime/format/KernelAbi.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace pliant::cpu {

using format::kPagePositions;

KeySource::KeySource(Kernel &kernel, Value tensor, Dim keys, Dim size, llvm::function_ref<Index(Dim, Dim)> indexOf)
    : leading(keys), kernel(kernel), emit(kernel.emit), anyKey(Dim::index("key", keys)),
      streams(static_cast<int64_t>(
          llvm::bit_floor<uint64_t>(std::min(kernel.config.lookahead / kPagePositions, kPagePositions)))) {
  Dim anyElement = Dim::index("element", size);
  stored = skipViews({tensor, indexOf(anyKey, anyElement)});
  while (llvm::isa_and_present<graph::ConcatOp, graph::MapOp, graph::PadOp>(stored.tensor.getDefiningOp())) {
    mlir::OpOperand &first = stored.tensor.getDefiningOp()->getOpOperand(0);
    Index index = operandIndex(first, stored.index);
    for (auto [position, extent] : llvm::zip(index, shapeOf(first.get())))
      if (position == anyKey && !anyKey.constant())
        leading = min(leading, extent);
      else if (!isa<graph::MapOp>(first.getOwner()))
        isExact &= provablyLessEqual(0, position) && provablyLessEqual(position + 1, extent);
    stored = skipViews({first.get(), index});
  }
  inLine = format::kBufferAlignment / typeOf(stored.tensor).getElementBytes();
  keyLines = ceilDiv(size, inLine);

  // A table may be read only for positions that exist.
  pages = stored.tensor.getDefiningOp<graph::PagesOp>();
  bool isKnown = pages ? isExact && stored.index[pages.getAxis()] == anyKey : isa<mlir::BlockArgument>(stored.tensor);
  Dim offset = offsetOf(stored.index, shapeOf(stored.tensor));
  if (isKnown && !anyKey.constant() && !anyElement.constant() && offset.coefficientOf(anyElement) == Dim(1))
    stride = offset.coefficientOf(anyKey);
  for (Dim &position : stored.index)
    position = position.substitute([&](Dim leaf) { return leaf == anyElement ? 0 : leaf; });
}

Buffer KeySource::placeOf(Dim key) {
  Index index = llvm::map_to_vector(stored.index, [&](Dim position) { return position.substitute(anyKey, key); });
  auto [buffer, offset] = pages ? placeInPages(kernel, pages, index)
                                : std::pair(kernel.bufferOf(stored.tensor), offsetOf(index, shapeOf(stored.tensor)));
  return emit.at(buffer, offset);
}

void KeySource::locate(Dim key) {
  if (stride && pages)
    placeOf(key);
}

void KeySource::start(Dim first) {
  firstPage = floorDiv(first, kPagePositions);
  if (!stride || !isExact || streams == 0)
    return;
  Dim origin = firstPage * kPagePositions;
  emit.loop(0, min(leading - origin, kPagePositions), kPagePositions, [&](Dim row) {
    auto keys = llvm::map_to_vector(llvm::seq(streams), [&](int64_t stream) {
      return placeOf(emit.nameIndex(min(origin + stream * kPagePositions + row, leading - 1), leading));
    });
    emit.loop(keyLines, [&](Dim line) {
      for (const Buffer &key : keys)
        mlir::LLVM::LoadOp::create(emit.b, emit.b.getI8Type(), emit.at(key, line * inLine).pointer, 1,
                                   /*isVolatile=*/true);
    });
  });
}

KeySource::Fetch KeySource::ahead(Dim page, Dim portions) {
  if (!stride || streams == 0)
    return [](Dim) {};
  // Each page of this group has its own share of every page of the next.
  int64_t shareKeys = kPagePositions / streams;
  Dim turn = mod(page - firstPage, streams), shift = pages ? mod(droppedBy(kernel, pages), kPagePositions) : 0;
  auto shares = llvm::map_to_vector(llvm::seq(streams), [&](int64_t stream) {
    Dim key = (page - turn + streams + stream) * kPagePositions + turn * shareKeys - shift;
    return placeOf(emit.nameIndex(min(key, leading - 1), leading));
  });
  Dim lines = shareKeys * keyLines;
  constexpr int64_t kUsualLines = 2, kMostLines = 8;
  int64_t inPortion = std::min(ceilDiv(lines, portions).constant().value_or(kUsualLines), kMostLines);
  return [this, shares, lines, portions, inPortion](Dim portion) {
    Dim first = emit.nameIndex(floorDiv(portion * lines, portions), lines + 1);
    for (int64_t next = 0; next < inPortion; ++next) {
      Dim line = first + next;
      Dim offset = stride == keyLines * inLine ? line * inLine
                                               : floorDiv(line, keyLines) * *stride + mod(line, keyLines) * inLine;
      for (const Buffer &share : shares)
        emit.prefetch(emit.at(share, offset), 0);
    }
  };
}

} // namespace pliant::cpu
