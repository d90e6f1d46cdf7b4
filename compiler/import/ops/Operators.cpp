#include "compiler/import/ops/Operators.h"

#include "compiler/import/Supported.h"

#include "llvm/Support/Path.h"

namespace pliant::importer {
namespace {

struct Entry {
  StringRef family;
  Operator import;
};

std::map<StringRef, Entry> &registry() {
  static std::map<StringRef, Entry> entries;
  return entries;
}

} // namespace

Family::Family(std::initializer_list<Operator> operators, std::source_location where) {
  for (const Operator &each : operators)
    registry()[each.type] = {llvm::sys::path::stem(where.file_name()), each};
}

const Operator *findOperator(StringRef type) {
  auto found = registry().find(type);
  return found == registry().end() ? nullptr : &found->second.import;
}

Tensor asStandard(Node &node, StringRef type) {
  return tensorOf(findOperator(type)->import(node).front().value(), "the result");
}

Tensor plusOptional(Node &node, Tensor x, size_t position) {
  std::optional<Tensor> bias = node.optionalInput(position);
  return bias ? x + bias->conform(x.size(-1), "a bias") : x;
}

} // namespace pliant::importer

std::map<std::string, std::vector<std::string>> pliant::supportedOperators() {
  std::map<std::string, std::vector<std::string>> families;
  for (const auto &[type, entry] : importer::registry())
    families[entry.family.str()].push_back(type.str());
  return families;
}
