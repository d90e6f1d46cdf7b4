#include "compiler/import/Supported.h"
#include "tools/pliant/Commands.h"

#include "llvm/ADT/StringExtras.h"

#include <cstdio>

namespace pliant::tool {

void operatorsCommand() {
  std::puts("| Family | Operators |\n| --- | --- |");
  for (const auto &[family, operators] : supportedOperators())
    std::printf("| %s | %s |\n", family.c_str(), llvm::join(operators, ", ").c_str());
}

} // namespace pliant::tool
