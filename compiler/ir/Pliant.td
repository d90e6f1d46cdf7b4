// The `pliant` dialect: how a kernel is to be compiled, and the host program's memory and launches.
// In a host program a tensor is a buffer, which the launch or copy that names it after `into` fills.
#ifndef PLIANT_PLIANT_TD
#define PLIANT_PLIANT_TD

include "compiler/ir/Graph.td"
include "mlir/IR/SymbolInterfaces.td"

def Pliant_Dialect : Graph_ClientDialect {
  let name = "pliant";
  let cppNamespace = "::pliant::host";
  let useDefaultAttributePrinterParser = 1;
}

def Pliant_StateAttr : AttrDef<Pliant_Dialect, "State"> {
  let mnemonic = "state";
  let summary = "how an output feeds an input from run to run, as the table State of artifact.fbs says";
  let parameters = (ins "int64_t":$input, DefaultValuedParameter<"int64_t", "-1">:$axis,
                        DefaultValuedParameter<"int64_t", "-1">:$length, DefaultValuedParameter<"int64_t", "-1">:$window,
                        DefaultValuedParameter<"bool", "false">:$once, DefaultValuedParameter<"int64_t", "-1">:$table);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Pliant_CompilationInfoAttr : AttrDef<Pliant_Dialect, "CompilationInfo"> {
  let mnemonic = "compilation_info";
  let summary = "every choice that a kernel generator makes; wraps pliant::CompilationInfo";
  let parameters = (ins "::pliant::CompilationInfo":$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = "::pliant::CompilationInfo";
  let convertFromStorage = "$_self.getValue()";
}

def Pliant_OneDim : Attr<And<[Graph_DimsAttr.predicate,
                              CPred<"::llvm::cast<::pliant::graph::DimsAttr>($_self).getDims().size() == 1">]>, "one Dim"> {
  let storageType = "::pliant::graph::DimsAttr";
  let returnType = "::pliant::Dim";
  let convertFromStorage = "$_self.getDims()[0]";
  let constBuilderCall = "::pliant::graph::DimsAttr::get($_builder.getContext(), $0)";
}

def Pliant_VariantOp : Op<Pliant_Dialect, "variant"> {
  let summary = "one way to compile the outlined function before it, for one target";
  let description = [{
    Of a target's variants, the first whose `guard` is at least 0 runs. One from a tuning file is `tuned`.

    The stage `kernel` adds the rest. On the CPU, `entry` is a function in a nested module that is named after the
    target. On an accelerator it is in the text `source`, which is launched `phases` times in a row; a library has none.
    The code takes the launch's operands at the positions `buffers`, and the integers `sizes`. `tasks`, `cycles` and
    `scratch` mean what they do in runtime/format/artifact.fbs.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, StrAttr:$target, Pliant_OneDim:$guard, Pliant_CompilationInfoAttr:$info,
                       UnitAttr:$tuned, OptionalAttr<StrAttr>:$entry, OptionalAttr<StrAttr>:$source,
                       OptionalAttr<I64Attr>:$phases, OptionalAttr<DenseI64ArrayAttr>:$buffers,
                       OptionalAttr<Graph_DimsAttr>:$sizes, OptionalAttr<Pliant_OneDim>:$tasks,
                       OptionalAttr<Pliant_OneDim>:$cycles, OptionalAttr<Pliant_OneDim>:$scratch);
  let builders = [OpBuilder<(ins "::llvm::StringRef":$kernel, "::llvm::StringRef":$target, "::pliant::Dim":$guard,
                                 "const ::pliant::CompilationInfo &":$info), [{
    $_state.addAttribute("kernel", ::mlir::SymbolRefAttr::get($_builder.getContext(), kernel));
    $_state.addAttribute("target", $_builder.getStringAttr(target));
    $_state.addAttribute("guard", $_builder.getAttr<::pliant::graph::DimsAttr>(guard));
    $_state.addAttribute("info", $_builder.getAttr<CompilationInfoAttr>(info));
  }]>];
  let assemblyFormat = "$kernel `on` $target `when` $guard qualified($info) attr-dict";
  let hasVerifier = 1;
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
