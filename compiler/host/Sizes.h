// The arithmetic and checks on sizes that every host target computes in the same way.
#pragma once

#include "compiler/ir/Graph.h"
#include "runtime/format/artifact_generated.h"

namespace pliant {

struct LastOperation {
  format::Operator op;
  Dim a, b;
};

/// Peels one step off the end of a Dim that is not a number, so that Dims with a common start share it. Throws a
/// CompileError for a bare symbol, which something should have defined.
LastOperation lastOperationOf(Dim dim);

/// As graph.check: the run stops unless `condition` is at least 0.
struct SizeCheck {
  Dim condition;
  std::vector<std::string> text;
  Shape values;
};

SizeCheck checkOf(graph::CheckOp op);

/// The algebra takes a symbol's range for granted, so an element is first read into this stand-in, which has none.
Dim unchecked(Dim symbol);
/// That the stand-in lies in the range of the symbol. None if anything does.
std::optional<SizeCheck> rangeCheckOf(graph::BindOp op, Dim symbol);

} // namespace pliant
