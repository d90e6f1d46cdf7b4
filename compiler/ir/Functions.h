// Facts about the elementwise functions of `graph.map`.
#pragma once

#include "compiler/ir/Graph.h"

namespace pliant::graph {

inline size_t arityOf(Function function) {
  return function == Function::Select ? 3 : function >= Function::Add ? 2 : 1;
}

inline bool isComparison(Function function) {
  return function == Function::Equal || function == Function::Less || function == Function::LessEqual;
}

/// Whether it takes many instructions, so that it is worth computing only once.
inline bool isCostly(Function function) {
  return llvm::is_contained({Function::Sqrt, Function::Exp, Function::Log, Function::Tanh, Function::Erf, Function::Sin,
                             Function::Cos, Function::Div, Function::Rem, Function::Pow},
                            function);
}

inline Function functionOf(Combiner combiner, Type element) {
  if (combiner == Combiner::Sum)
    return element.isInteger(1) ? Function::Or : Function::Add;
  return combiner == Combiner::Product ? Function::Mul : combiner == Combiner::Min ? Function::Min : Function::Max;
}

inline bool isDefinedOn(Function function, Type element) {
  if (function >= Function::Sqrt && function <= Function::Round)
    return element.isFloat();
  if (function >= Function::And && function <= Function::ShiftRight)
    return element.isInteger() && (function <= Function::Xor || !element.isInteger(1));
  bool arithmetic = function >= Function::Bitcast && function <= Function::Pow;
  return !arithmetic || !element.isInteger(1);
}

} // namespace pliant::graph
