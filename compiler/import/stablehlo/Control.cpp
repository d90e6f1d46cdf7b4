// Calls, branches and assertions.
#include "compiler/import/Branch.h"
#include "compiler/import/Contents.h"
#include "compiler/import/stablehlo/Op.h"

namespace pliant::importer::hlo {
namespace {

Tensors passOn(Op &op) { return op.inputs(); }

Tensors call(Op &op) {
  std::optional<Tensor> size = divideSizes(op);
  return size ? Tensors{*size} : op.call(op.word("callee"), op.inputs());
}

/// Runs region `first` if `selector` is `first`, or else one of those after it; the last takes any other value.
Tensors chooseFrom(Op &op, Dim selector, unsigned first) {
  std::vector<std::string> names(op.source->getNumResults(), op.frame.program.names[op.source]);
  if (first + 1 >= op.source->getNumRegions())
    return op.run(first, {}, names.size());
  auto arm = [&](bool holds) {
    Tensors results = holds ? op.run(first, {}, names.size()) : chooseFrom(op, selector, first + 1);
    return Data(results.begin(), results.end());
  };
  return llvm::map_to_vector<2>(branch(op.emitter(), isEqual(selector, first), arm, names),
                                [](const std::optional<Datum> &each) { return tensorOf(each.value(), "a result"); });
}

/// Its message has "{0}" and so on for the operands after the condition.
Tensors assertShape(Op &op) {
  Message message;
  StringRef rest = op.word("error_message");
  for (size_t open = 0; (open = rest.find('{', open)) != StringRef::npos;) {
    size_t number = 0;
    StringRef digits = rest.substr(open + 1).split('}').first;
    if (digits.getAsInteger(10, number) || number >= op.source->getNumOperands() - 1) {
      ++open;
      continue;
    }
    message = Message::of(message, rest.take_front(open), op.input(number + 1).onlyElement());
    rest = rest.substr(std::exchange(open, 0) + digits.size() + 2);
  }
  op.emitter().require(op.input(0).expectBooleans().onlyElement() - 1, message, rest);
  return {};
}

Tensors mapRegion(Op &op) {
  op.input(0);
  return op.runLifted(0, op.inputs(), op.source->getNumResults());
}

} // namespace

Rules controlRules() {
  return {
      {"case", [](Op &op) { return chooseFrom(op, op.input(0).onlyElement(), 0); }},
      {"composite", [](Op &op) { return op.call(op.word("decomposition"), op.inputs()); }, true},
      {"custom_call @Sharding", passOn},
      {"custom_call @shape_assertion", assertShape},
      {"func.call", call, true},
      {"if", [](Op &op) { return chooseFrom(op, 1 - op.input(0).expectBooleans().onlyElement(), 0); }},
      {"map", mapRegion},
      {"optimization_barrier", passOn, true},
      {"sdy.sharding_constraint", passOn},
      {"while", importWhile},
  };
}

} // namespace pliant::importer::hlo
