// The `tensorrt` dialect: clusters that an engine runs, and the calls to them. Their bodies stay in `graph`.
#ifndef PLIANT_TENSORRT_TD
#define PLIANT_TENSORRT_TD

include "compiler/ir/Graph.td"
include "mlir/IR/SymbolInterfaces.td"

def TensorRt_Dialect : Graph_ClientDialect {
  let name = "tensorrt";
  let cppNamespace = "::pliant::tensorrt";
}

def TensorRt_ModuleOp : Op<TensorRt_Dialect, "module",
                           [IsolatedFromAbove, NoRegionArguments, NoTerminator, SingleBlock, Symbol, SymbolTable]> {
  let summary = "holds a function for each cluster; `backend` names the engine that runs them";
  let arguments = (ins SymbolNameAttr:$sym_name, StrAttr:$backend);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $bodyRegion";
}

class TensorRt_AnyCall<string mnemonic, list<Trait> traits = []>
    : Op<TensorRt_Dialect, mnemonic, traits # [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let results = (outs Variadic<Graph_Tensor>:$results);
}

def TensorRt_CallOp : TensorRt_AnyCall<"call", [AttrSizedOperandSegments]> {
  let summary = "runs a cluster whose results' sizes are known beforehand";
  let description = [{ Once memory is planned it has no results, and fills the buffers after `into`. }];
  let arguments = (ins SymbolRefAttr:$callee, Variadic<Graph_Tensor>:$inputs, Variadic<Graph_Tensor>:$outputs);
  let assemblyFormat = [{
    $callee `(` $inputs `)` (`into` $outputs^ `:` type($outputs))? attr-dict `:` functional-type($inputs, $results)
  }];
}

def TensorRt_CallAllocOp : TensorRt_AnyCall<"call_alloc"> {
  let summary = "runs a cluster, which allocates its results";
  let description = [{ Their types may use symbols that a `graph.bind` of another of them defines afterwards. }];
  let arguments = (ins SymbolRefAttr:$callee, Variadic<Graph_Tensor>:$inputs);
  let assemblyFormat = "$callee `(` $inputs `)` attr-dict `:` functional-type($inputs, $results)";
}

#endif
