// The `plan` dialect: where values lie, and the copies between devices.
#ifndef PLIANT_PLAN_TD
#define PLIANT_PLAN_TD

include "compiler/ir/Graph.td"

def Plan_Dialect : Graph_ClientDialect {
  let name = "plan";
  let cppNamespace = "::pliant::plan";
  let useDefaultAttributePrinterParser = 1;
}

def Plan_MemorySpaceAttr : AttrDef<Plan_Dialect, "MemorySpace"> {
  let mnemonic = "memory_space";
  let summary = "host, host_pinned, device or unified";
  let parameters = (ins "::pliant::MemorySpace":$value);
  let hasCustomAssemblyFormat = 1;
}

class Plan_MoveOp<string mnemonic, list<Trait> traits>
    : Op<Plan_Dialect, mnemonic, traits # [AllTypesMatch<["input", "result"]>]> {
  let arguments = (ins Graph_Tensor:$input);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Plan_TransferOp : Plan_MoveOp<"transfer", []> {
  let summary = "a copy on this op's `plan.device`, made in every run; one of the two sides is the host";
}

def Plan_UploadOp : Plan_MoveOp<"upload", [Pure]> {
  let summary = "a constant on this op's `plan.device`, copied there once, when the model is loaded";
}

#endif
