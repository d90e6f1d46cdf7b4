#include "compiler/analysis/Needs.h"

#include "compiler/ir/Attributes.h"
#include "compiler/ir/Encoding.h"

namespace pliant {

Needs needsOf(Operation *root) {
  Needs needs;
  root->walk([&](Operation *op) {
    graph::EncodingAttr rows = lhsEncodingOf(op);
    needs.bytes |= isByteProduct(op) || (rows && rows.getCode().isInteger());
    needs.halves |= (rows && rows == rhsEncodingOf(op)) || op->hasAttr(kInHalvesAttr);
  });
  return needs;
}

} // namespace pliant
