// The shared function is called as a kernel is. Its table of buffers holds the columns, the lines to fetch ahead, the
// sums, and then for each tap the start of each row. Its table of sizes is a `Sizes`.
#include "compiler/backend/cpu/dot/ShortTile.h"

#include "compiler/backend/cpu/emit/Sums.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/xxhash.h"

namespace pliant::cpu {
namespace {

namespace LLVM = mlir::LLVM;
using mlir::func::FuncOp;

struct Sizes {
  Dim rows, taps, steps, aheadBytes, sumPitch, pass;

  Shape list() const { return {rows, taps, steps, aheadBytes, sumPitch, pass}; }
};

/// All that the function's code depends on, besides the target.
struct Form {
  Form(const Kernel &kernel, const ShortTile &work, Type rowElement)
      : info{{.registerTile = {kernel.config.registerTile[0], std::ssize(work.sums)},
              .lookahead = kernel.config.lookahead,
              .unroll = kernel.config.unroll},
             {GeneratorId::Contraction, kernel.emit.width}},
        rowElement(rowElement), columnElement(work.tile.columns[0].element), sumElement(work.sums[0].element),
        dot(work.tile.dot), conversion(work.tile.conversion), pitch(work.tile.pitch),
        linesAhead(std::ssize(work.tile.ahead)), hasTaps(work.mostTaps != 1), goesOn(work.goesOn),
        isLong(!provablyLessEqual(min(work.steps, work.mostSteps), kLongestSum)) {}

  std::string name() const {
    std::string text = llvm::formatv("{0} {1} {2} {3} {4} {5} {6} {7} {8} {9}", info.str(), dot->name, rowElement,
                                     columnElement, sumElement, pitch, linesAhead, hasTaps, goesOn, isLong);
    return "short_tiles_" + llvm::utohexstr(llvm::xxh3_64bits(text), /*LowerCase=*/true);
  }

  CompilationInfo info;
  Type rowElement, columnElement, sumElement;
  const Dot *dot;
  const Conversion *conversion; ///< It follows from the instruction and the columns.
  int64_t pitch, linesAhead;
  bool hasTaps, goesOn, isLong;
};

Value slotOf(Emitter &emit, Value table, Dim slot) { return emit.at({table, emit.b.getI64Type()}, slot).pointer; }

void writeBody(FuncOp function, const Form &form, const Kernel &caller) {
  auto b = mlir::ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), function.addEntryBlock());
  int64_t mostRows = form.info.lowering.registerTile[0] - 1, vectors = form.info.lowering.registerTile[1];
  Dim mostSteps = form.isLong ? kAnySize.most : kLongestSum;
  Sizes sizes{.rows = Dim::symbol("rows", {1, mostRows}),
              .taps = Dim::symbol("taps"),
              .steps = Dim::symbol("steps", {0, *mostSteps.constant()}),
              .aheadBytes = Dim::symbol("ahead"),
              .sumPitch = Dim::symbol("pitch"),
              .pass = Dim::symbol("pass")};
  Kernel kernel(caller.function, form.info, caller.target, sizes.list(), b);
  Emitter &emit = kernel.emit;
  auto bufferAt = [&](Dim slot, Type element) {
    Value table = function.getArgument(0);
    return Buffer{LLVM::LoadOp::create(b, table.getType(), slotOf(emit, table, slot)), element};
  };
  int64_t slots = 0;
  auto nextBuffers = [&](int64_t count, Type element) {
    return llvm::map_to_vector(llvm::seq(count), [&](int64_t) { return bufferAt(slots++, element); });
  };
  Tile start{.dot = form.dot, .conversion = form.conversion, .pitch = form.pitch, .aheadBytes = sizes.aheadBytes};
  start.columns = nextBuffers(vectors, form.columnElement);
  start.ahead = nextBuffers(form.linesAhead, form.columnElement);
  SmallVector<Buffer> sums = nextBuffers(vectors, form.sumElement);

  forRowCount(emit, sizes.rows, sizes.rows, mostRows, [&](int64_t rows) {
    Values zeros(rows * vectors, emit.splat(emit.zero(form.sumElement)));
    auto earlier = [&] {
      return llvm::map_to_vector(llvm::seq(rows * vectors), [&](int64_t each) {
        return emit.loadVector(sums[each % vectors], each / vectors * sizes.sumPitch);
      });
    };
    Value isFirst = emit.isNonNegative(-sizes.pass);
    Values totals = form.goesOn ? emit.branch(isFirst, [&] { return zeros; }, earlier) : zeros;
    Dim taps = form.hasTaps ? sizes.taps : 1;
    totals = emit.loop(0, taps, taps, totals, [&](Dim tap, ValueRange before) {
      Tile tile = start;
      for (int64_t row = 0; row < rows; ++row)
        tile.rows.push_back({bufferAt(slots + tap * mostRows + row, form.rowElement)});
      tile.advance(emit, tap * sizes.steps);
      return tile.multiply(kernel, sizes.steps, mostSteps, before);
    });
    if (!form.goesOn)
      totals = emit.branch(isFirst, [&] { return totals; }, [&] { return addEach(emit, totals, earlier()); });
    for (int64_t each = 0; each < rows * vectors; ++each)
      emit.storeVector(sums[each % vectors], each / vectors * sizes.sumPitch, totals[each]);
  });
  mlir::func::ReturnOp::create(b);
}

FuncOp functionFor(const Form &form, const Kernel &caller, FuncOp entry) {
  std::string name = form.name();
  if (auto known = entry->getParentOfType<mlir::ModuleOp>().lookupSymbol<FuncOp>(name))
    return known;
  mlir::OpBuilder b(entry);
  auto function = FuncOp::create(b, entry.getLoc(), name, entry.getFunctionType());
  function.setPrivate();
  writeBody(function, form, caller);
  return function;
}

} // namespace

void forFullOrShortTile(Emitter &emit, Dim count, Dim allRows, int64_t tileRows, llvm::function_ref<void(int64_t)> body,
                        llvm::function_ref<void()> anyShort) {
  if (tileRows <= 2 || mod(allRows, tileRows).constant() || provablyLessEqual(allRows, tileRows - 1))
    return forRowCount(emit, count, allRows, tileRows, body);
  emit.when(emit.isNonNegative(count - tileRows), [&] { body(tileRows); }, anyShort);
}

void multiplyShortTile(Kernel &kernel, const ShortTile &work, llvm::function_ref<Buffer(Dim row, Dim tap)> runAt) {
  Emitter &emit = kernel.emit;
  int64_t mostRows = kernel.config.registerTile[0] - 1;
  Shape sizes = Sizes{work.rows, work.taps, work.steps, work.tile.aheadBytes, work.sumPitch, work.pass}.list();
  auto buffers = llvm::to_vector_of<Buffer>(llvm::concat<const Buffer>(work.tile.columns, work.tile.ahead, work.sums));
  Buffer sizeTable = kernel.allocate(emit.b.getI64Type(), std::ssize(sizes));
  Value table = kernel.allocate(emit.b.getI64Type(), std::ssize(buffers) + work.mostTaps * mostRows).pointer;
  for (int64_t slot = 0; slot < std::ssize(sizes); ++slot)
    emit.store(sizeTable, slot, emit.evaluate(sizes[slot]));
  for (int64_t slot = 0; slot < std::ssize(buffers); ++slot)
    LLVM::StoreOp::create(emit.b, buffers[slot].pointer, slotOf(emit, table, slot));
  Type rowElement;
  emit.loop(0, work.rows, mostRows, [&](Dim row) {
    emit.loop(0, work.taps, work.mostTaps, [&](Dim tap) {
      Buffer start = runAt(row, tap);
      rowElement = start.element;
      LLVM::StoreOp::create(emit.b, start.pointer, slotOf(emit, table, std::ssize(buffers) + tap * mostRows + row));
    });
  });

  // The branch at hand may not be attached to its function yet.
  auto entry = cast<FuncOp>(kernel.bufferOf(returnedBy(kernel.function)).pointer.getParentBlock()->getParentOp());
  Values arguments(entry.getArguments().begin(), entry.getArguments().end());
  arguments[0] = table;
  arguments[1] = sizeTable.pointer;
  mlir::func::CallOp::create(emit.b, functionFor(Form(kernel, work, rowElement), kernel, entry), arguments);
}

} // namespace pliant::cpu
