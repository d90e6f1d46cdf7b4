// Constants as rewrites see them.
#pragma once

#include "compiler/analysis/Indexing.h"

namespace pliant {

inline mlir::DenseElementsAttr denseOf(Value value) {
  auto constant = value.getDefiningOp<graph::ConstantOp>();
  return constant ? dyn_cast<mlir::DenseElementsAttr>(constant.getValue()) : nullptr;
}

inline Value behindViews(Value value) {
  while (isView(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// The op that makes `value`, which may be null, if it is a map of this function.
inline graph::MapOp mapOf(Value value, graph::Function function) {
  auto map = value ? value.getDefiningOp<graph::MapOp>() : nullptr;
  return map && map.getFunction() == function ? map : nullptr;
}

inline Value operandOfMap(Value value, graph::Function function, unsigned number) {
  graph::MapOp map = mapOf(value, function);
  return map ? map.getInputs()[number] : Value();
}

/// The one value that all the elements have, if that is known.
inline mlir::Attribute splatOf(Value value) {
  mlir::DenseElementsAttr dense = denseOf(behindViews(value));
  return dense && !dense.empty() && dense.isSplat() ? dense.getSplatValue<mlir::Attribute>() : nullptr;
}

inline std::optional<double> floatSplatOf(Value value) {
  auto splat = llvm::dyn_cast_if_present<mlir::FloatAttr>(splatOf(value));
  return splat ? std::optional(splat.getValueAsDouble()) : std::nullopt;
}

} // namespace pliant
