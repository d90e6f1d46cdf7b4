#include "compiler/backend/cpu/dot/Assembly.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/StringExtras.h"

namespace pliant::cpu {

namespace LLVM = mlir::LLVM;

std::string Assembly::declare(const std::string &constraint) {
  constraints.push_back(constraint);
  return "${" + std::to_string(constraints.size() - 1) + "}";
}

std::string Assembly::updated(Value value) {
  starts.emplace_back(outputs.size(), value);
  return fresh(value.getType());
}

std::string Assembly::fresh(Type type) {
  outputs.push_back(type);
  return declare("=&v");
}

std::string Assembly::input(Value value) {
  inputs.push_back(value);
  attributes.push_back(b.getDictionaryAttr({}));
  return declare(isVector(value) ? "v" : "r");
}

std::string Assembly::memory(const Buffer &place, Type type) {
  inputs.push_back(place.pointer);
  attributes.push_back(
      b.getDictionaryAttr(b.getNamedAttr(LLVM::InlineAsmOp::getElementTypeAttrName(), mlir::TypeAttr::get(type))));
  return declare("*m");
}

void Assembly::add(StringRef instruction, ArrayRef<std::string> operands) {
  lines.push_back(instruction.str() + " " + llvm::join(operands, ", "));
}

Values Assembly::finish() {
  for (auto [output, value] : starts) {
    input(value);
    constraints.back() = std::to_string(output);
  }
  if (outputs.empty())
    constraints.push_back("~{memory}");
  SmallVector<Type> result = outputs;
  if (outputs.size() > 1)
    result = {LLVM::LLVMStructType::getLiteral(b.getContext(), outputs)};
  auto statement = LLVM::InlineAsmOp::create(b, result, inputs, llvm::join(lines, "\n"), llvm::join(constraints, ","),
                                             /*has_side_effects=*/true, false, LLVM::TailCallKind::None,
                                             LLVM::AsmDialectAttr(), b.getArrayAttr(attributes));
  if (outputs.size() <= 1)
    return Values(statement->getResults());
  return llvm::map_to_vector(llvm::seq<int64_t>(std::ssize(outputs)), [&](int64_t position) -> Value {
    return LLVM::ExtractValueOp::create(b, statement.getRes(), position);
  });
}

} // namespace pliant::cpu
