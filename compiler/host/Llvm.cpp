#include "compiler/host/Llvm.h"

#include "compiler/codegen/Object.h"
#include "compiler/support/Error.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/SourceMgr.h"

namespace pliant {
namespace {

namespace LLVM = mlir::LLVM;

/// pliant_host.h as LLVM IR. It passes only pointers and 64-bit integers, so it suits every target.
constexpr llvm::StringLiteral kHostFunctions =
#include "compiler/host/pliant_host.ll.inc"
    ;

constexpr std::string_view kLlvmPasses = "cgscc(inline),function(sroa,early-cse,simplifycfg),globaldce";

class LlvmBuilder : public NativeBuilder {
public:
  explicit LlvmBuilder(mlir::ModuleOp module)
      : b(mlir::UnknownLoc::get(module.getContext()), module.getContext()), module(module),
        pointer(b.getType<LLVM::LLVMPointerType>()), i64(b.getI64Type()) {}

  void declareKernel(StringRef symbol) override {
    declare(symbol, std::nullopt, {pointer, pointer, i64, i64, pointer, pointer});
  }

  void function(StringRef name, ArrayRef<Parameter> list, bool isPublic, Body body) override {
    parameters = list;
    current = declare(name, std::nullopt,
                      llvm::map_to_vector(list, [&](const Parameter &each) { return typeOf(each.kind); }));
    current.setLinkage(isPublic ? LLVM::Linkage::External : LLVM::Linkage::Internal);
    // One function of all the launches would take LLVM more than linear time.
    current.setNoInline(true);
    b.setInsertionPointToStart(current.addEntryBlock(b));
    body();
    LLVM::ReturnOp::create(b, ValueRange());
  }

  void comment(const std::string &) override {}

  Value parameter(size_t position) override { return current.getArgument(position); }

  Value element(size_t position, int64_t index) override {
    Type type = parameters[position].kind == Kind::Integers ? i64 : pointer;
    return LLVM::LoadOp::create(b, type, at(parameter(position), index));
  }

  Value integer(int64_t value) override { return LLVM::ConstantOp::create(b, i64, value); }

  Value text(StringRef bytes) override {
    LLVM::GlobalOp &global = strings[bytes];
    if (!global) {
      mlir::OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(module.getBody());
      global = LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size() + 1), /*isConstant=*/true,
                                      LLVM::Linkage::Private, "text" + std::to_string(strings.size()),
                                      b.getStringAttr(bytes.str() + '\0'));
    }
    return LLVM::AddressOfOp::create(b, global);
  }

  Value null() override { return LLVM::ZeroOp::create(b, pointer); }
  Value kernel(StringRef symbol) override { return LLVM::AddressOfOp::create(b, functions.at(symbol)); }

  Value list(Kind, ValueRange values) override {
    if (values.empty())
      return null();
    Value array = allocate(values.size());
    for (auto [index, value] : llvm::enumerate(values))
      assign(at(array, index), value);
    return array;
  }

  Value call(StringRef name, std::optional<Kind> result, ValueRange arguments) override {
    return LLVM::CallOp::create(b, declare(name, result, llvm::to_vector(arguments.getTypes())), arguments).getResult();
  }

  Value variable(Kind, Value initial) override {
    Value made = allocate(1);
    assign(made, initial);
    return made;
  }
  Value load(Kind kind, Value variable) override { return LLVM::LoadOp::create(b, typeOf(kind), variable); }
  void assign(Value variable, Value value) override { LLVM::StoreOp::create(b, value, variable); }

  void branch(Test test, Value value, Body then, Body otherwise) override {
    mlir::Block *first = newBlock(), *second = newBlock(), *after = newBlock();
    LLVM::CondBrOp::create(b, compare(test, value), first, second);
    for (auto [block, body] : {std::pair(first, then), std::pair(second, otherwise)}) {
      b.setInsertionPointToEnd(block);
      if (body)
        body();
      LLVM::BrOp::create(b, after);
    }
    b.setInsertionPointToEnd(after);
  }

  void repeatWhile(Value variable, Body body) override {
    mlir::Block *start = newBlock(), *after = newBlock();
    LLVM::BrOp::create(b, start);
    b.setInsertionPointToEnd(start);
    body();
    LLVM::CondBrOp::create(b, compare(Test::NotZero, load(Kind::Integer, variable)), start, after);
    b.setInsertionPointToEnd(after);
  }

private:
  Type typeOf(Kind kind) const { return kind == Kind::Integer ? i64 : pointer; }

  LLVM::LLVMFuncOp declare(StringRef name, std::optional<Kind> result, ArrayRef<Type> arguments) {
    LLVM::LLVMFuncOp &function = functions[name];
    if (!function) {
      mlir::OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToEnd(module.getBody());
      Type returned = result ? typeOf(*result) : b.getType<LLVM::LLVMVoidType>();
      function = LLVM::LLVMFuncOp::create(b, name, LLVM::LLVMFunctionType::get(returned, arguments));
    }
    return function;
  }

  /// Integers and pointers are both eight bytes.
  Value allocate(int64_t words) {
    mlir::OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(&current.front());
    return LLVM::AllocaOp::create(b, pointer, i64, integer(words), 8);
  }
  Value at(Value array, int32_t index) {
    return LLVM::GEPOp::create(b, pointer, i64, array, ArrayRef<LLVM::GEPArg>(index));
  }

  mlir::Block *newBlock() { return &current.getBody().emplaceBlock(); }

  Value compare(Test test, Value value) {
    LLVM::ICmpPredicate predicate = test == Test::Negative      ? LLVM::ICmpPredicate::slt
                                    : test == Test::NotNegative ? LLVM::ICmpPredicate::sge
                                                                : LLVM::ICmpPredicate::ne;
    return LLVM::ICmpOp::create(b, predicate, value, integer(0));
  }

  mlir::ImplicitLocOpBuilder b;
  mlir::ModuleOp module;
  Type pointer, i64;
  LLVM::LLVMFuncOp current;
  ArrayRef<Parameter> parameters;
  llvm::StringMap<LLVM::LLVMFuncOp> functions;
  llvm::StringMap<LLVM::GlobalOp> strings;
};

void linkHostFunctions(llvm::Module &module) {
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> given = llvm::parseAssemblyString(kHostFunctions, error, module.getContext());
  if (!given)
    throw InternalError("pliant_host.h is not valid as LLVM IR: " + error.getMessage().str());
  std::vector<std::string> names;
  for (llvm::Function &function : *given)
    if (!function.isDeclaration()) {
      for (StringRef attribute : {"target-cpu", "target-features", "tune-cpu"})
        function.removeFnAttr(attribute);
      names.push_back(function.getName().str());
    }
  if (llvm::Linker::linkModules(module, std::move(given)))
    throw InternalError("the host program does not fit pliant_host.h");
  for (const std::string &name : names)
    module.getFunction(name)->setLinkage(llvm::Function::InternalLinkage);
}

} // namespace

LoweredHost lowerToLlvm(const HostInterface &interface, const NativeNames &names) {
  return lowerToNative<LLVM::LLVMDialect, LlvmBuilder>(interface, names);
}

std::string compileHostObject(mlir::ModuleOp lowered, const Target &target) {
  mlir::registerBuiltinDialectTranslation(*lowered.getContext());
  mlir::registerLLVMDialectTranslation(*lowered.getContext());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module = mlir::translateModuleToLLVMIR(lowered, context, "host");
  if (!module)
    throw InternalError("the host program cannot be translated to LLVM IR");
  linkHostFunctions(*module);
  return compileObject(*module, target, kLlvmPasses);
}

} // namespace pliant
