// The `pliant` dialect: how a kernel is to be compiled, and the host program's memory and launches.
// In a host program a tensor is a buffer, which the launch or copy that names it after `into` fills.
#ifndef PLIANT_PLIANT_TD
#define PLIANT_PLIANT_TD

include "compiler/ir/Graph.td"
include "mlir/IR/SymbolInterfaces.td"

def Pliant_Dialect : Dialect {
  let name = "pliant";
  let cppNamespace = "::pliant::host";
  let useDefaultAttributePrinterParser = 1;
  let dependentDialects = ["::pliant::graph::GraphDialect"];
}

def Pliant_CompilationInfoAttr : AttrDef<Pliant_Dialect, "CompilationInfo"> {
  let mnemonic = "compilation_info";
  let summary = "every choice that a kernel generator makes; wraps pliant::CompilationInfo";
  let parameters = (ins "::pliant::CompilationInfo":$value);
  let hasCustomAssemblyFormat = 1;
}

def Pliant_ArenaOp : Op<Pliant_Dialect, "arena"> {
  let summary = "memory for the intermediates of one phase";
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Pliant_ViewOp : Op<Pliant_Dialect, "view"> {
  let summary = "a buffer at one byte `offset` in an arena";
  let arguments = (ins Graph_Tensor:$arena, Graph_DimsAttr:$offset);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$arena `at` $offset attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Pliant_OutputOp : Op<Pliant_Dialect, "output"> {
  let summary = "the buffer that the caller gets as output `number`";
  let arguments = (ins I64Attr:$number);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$number attr-dict `:` type($result)";
}

def Pliant_CopyOp : Op<Pliant_Dialect, "copy"> {
  let summary = "a transfer, if the buffers are on different devices";
  let arguments = (ins Graph_Tensor:$source, Graph_Tensor:$target);
  let assemblyFormat = "$source `into` $target attr-dict `:` type(operands)";
}

def Pliant_LaunchOp : Op<Pliant_Dialect, "launch", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "runs an outlined function's kernel";
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<Graph_Tensor>:$inputs, Graph_Tensor:$output);
  let assemblyFormat = "$kernel `(` $inputs `)` `into` $output attr-dict `:` `(` type($inputs) `)` `->` type($output)";
}

#endif
