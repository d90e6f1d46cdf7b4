// The module that an importer fills in, whatever the source's format.
#pragma once

#include "compiler/import/InputSizes.h"
#include "compiler/import/Scope.h"
#include "compiler/import/State.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace pliant::importer {

/// For each source node, the name of its first output.
using NodeOutputs = std::map<std::string, std::string>;

class MainFunction {
public:
  MainFunction(mlir::MLIRContext &context, Storage &storage, InputSizes &sizes);

  /// Defines them in `scope`. Each that is bound neither by an initializer nor by an option becomes an argument.
  void addInputs(const GraphDef &graph, const ShapeOptions &options);
  /// `outputs` are those of the model's graph. `nodes` is for a model whose nodes are to be placed.
  mlir::OwningOpRef<mlir::ModuleOp> finish(const ModelDef &model, const Data &outputs, const ShapeOptions &options,
                                           const NodeOutputs *nodes);

  Emitter emitter;
  ImportContext shared;
  Scope scope;

private:
  /// The attributes of an argument or result.
  mlir::NamedAttrList describePort(StringRef name, DataType type);

  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp main;
  SmallVector<mlir::DictionaryAttr> inputPorts;
  Ports ports;
};

} // namespace pliant::importer
