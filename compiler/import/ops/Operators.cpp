#include "compiler/import/ops/Operators.h"

#include "compiler/import/Supported.h"

namespace pliant {
namespace {

struct Entry {
  StringRef family;
  const importer::Operator *import;
};

std::map<StringRef, Entry> &registry() {
  static std::map<StringRef, Entry> entries;
  return entries;
}

} // namespace

importer::Family::Family(StringRef name, ArrayRef<Operator> operators) {
  for (const Operator &each : operators)
    registry()[each.type] = {name, &each};
}

const importer::Operator *importer::findOperator(StringRef type) {
  auto found = registry().find(type);
  return found == registry().end() ? nullptr : found->second.import;
}

std::map<std::string, std::vector<std::string>> supportedOperators() {
  std::map<std::string, std::vector<std::string>> families;
  for (const auto &[type, entry] : registry())
    families[entry.family.str()].push_back(type.str());
  return families;
}

} // namespace pliant
