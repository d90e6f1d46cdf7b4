#include "compiler/host/EmitC.h"

#include "compiler/support/CText.h"
#include "compiler/support/Error.h"

#include "mlir/Dialect/EmitC/IR/EmitC.h"
#include "mlir/Target/Cpp/CppEmitter.h"

namespace pliant {
namespace {

namespace emitc = mlir::emitc;

class EmitCBuilder : public NativeBuilder {
public:
  explicit EmitCBuilder(mlir::ModuleOp module)
      : b(mlir::ImplicitLocOpBuilder::atBlockEnd(mlir::UnknownLoc::get(module.getContext()), module.getBody())) {
    comment("The host program: it checks sizes, lays out memory and launches the kernels. Written by Pliant.");
    emitc::IncludeOp::create(b, kHostHeaderName, /*is_standard_include=*/false);
    emitc::VerbatimOp::create(b, "");
  }

  void declareKernel(StringRef symbol) override { emitc::VerbatimOp::create(b, "pliant_kernel " + symbol.str() + ";"); }

  void function(StringRef name, ArrayRef<Parameter> list, bool isPublic, Body body) override {
    parameters = list;
    used.assign(list.size(), false);
    auto types = llvm::map_to_vector(list, [&](const Parameter &each) { return typeOf(each.kind); });
    if (isPublic)
      emitc::VerbatimOp::create(b, "pliant_host_program " + name.str() + ";");
    auto function = emitc::FuncOp::create(b, name, b.getFunctionType(types, {}));
    function->setAttr(kParametersAttr, b.getStrArrayAttr(llvm::map_to_vector(
                                           list, [](const Parameter &each) { return StringRef(each.name); })));
    if (!isPublic)
      function.setSpecifiersAttr(b.getStrArrayAttr({"static"}));
    b.setInsertionPointToStart(function.addEntryBlock());
    body();
    for (auto [parameter, isUsed] : llvm::zip(list, used))
      if (!isUsed)
        emitc::VerbatimOp::create(b, "(void)" + parameter.name + ";");
    emitc::ReturnOp::create(b, Value());
    silenceUnused(function);
    b.setInsertionPointAfter(function);
    emitc::VerbatimOp::create(b, "");
  }

  void comment(const std::string &line) override { emitc::VerbatimOp::create(b, "// " + line); }

  Value parameter(size_t position) override {
    used[position] = true;
    return literal(parameters[position].kind, parameters[position].name);
  }

  Value element(size_t position, int64_t index) override {
    used[position] = true;
    return literal(parameters[position].kind == Kind::Integers ? Kind::Integer : Kind::Buffer,
                   parameters[position].name + "[" + std::to_string(index) + "]");
  }

  Value integer(int64_t value) override {
    return literal(Kind::Integer, value == INT64_MIN ? "INT64_MIN" : std::to_string(value));
  }
  Value text(StringRef bytes) override { return literal(Kind::Text, cString(bytes)); }
  Value null() override { return literal(Kind::Buffer, "NULL"); }
  Value kernel(StringRef symbol) override { return emitc::LiteralOp::create(b, opaque("pliant_kernel"), symbol); }

  Value list(Kind kind, ValueRange values) override {
    if (values.empty())
      return null();
    auto [type, macro] = kind == Kind::Integer  ? std::pair(typeOf(Kind::Integers), "PLIANT_INTEGERS")
                         : kind == Kind::Buffer ? std::pair(typeOf(Kind::Buffers), "PLIANT_BUFFERS")
                                                : std::pair(pointerTo("const char* const"), "PLIANT_TEXTS");
    return emitc::CallOpaqueOp::create(b, type, macro, values).getResult(0);
  }

  Value call(StringRef name, std::optional<Kind> result, ValueRange arguments) override {
    auto op = emitc::CallOpaqueOp::create(b, result ? SmallVector<Type>{typeOf(*result)} : SmallVector<Type>(), name,
                                          arguments);
    return result ? op.getResult(0) : nullptr;
  }

  Value variable(Kind kind, Value initial) override {
    Value made = emitc::VariableOp::create(b, emitc::LValueType::get(typeOf(kind)), b.getAttr<emitc::OpaqueAttr>(""));
    assign(made, initial);
    return made;
  }
  Value load(Kind kind, Value variable) override { return emitc::LoadOp::create(b, typeOf(kind), variable); }
  void assign(Value variable, Value value) override { emitc::AssignOp::create(b, variable, value); }

  void branch(Test test, Value value, Body then, Body otherwise) override {
    auto op = emitc::IfOp::create(b, compare(test, value), /*addThenBlock=*/true, static_cast<bool>(otherwise));
    for (auto [region, body] : llvm::zip(op->getRegions(), std::array{then, otherwise}))
      if (body) {
        b.setInsertionPointToStart(&region.front());
        body();
        emitc::YieldOp::create(b, Value());
      }
    b.setInsertionPointAfter(op);
  }

  void repeatWhile(Value variable, Body body) override {
    auto op = emitc::DoOp::create(b);
    b.createBlock(&op.getBodyRegion());
    body();
    b.createBlock(&op.getConditionRegion());
    emitc::YieldOp::create(b, compare(Test::NotZero, variable));
    b.setInsertionPointAfter(op);
  }

private:
  Type opaque(StringRef name) { return b.getType<emitc::OpaqueType>(name); }
  Type pointerTo(StringRef name) { return emitc::PointerType::get(opaque(name)); }

  Type typeOf(Kind kind) {
    // In the order of Kind.
    constexpr std::array kPointees{"pliant_host", "", "void", "const char", "const int64_t", "void* const"};
    return kind == Kind::Integer ? b.getI64Type() : pointerTo(kPointees[static_cast<size_t>(kind)]);
  }

  Value literal(Kind kind, StringRef text) { return emitc::LiteralOp::create(b, typeOf(kind), text); }

  /// An expression, which is printed where it is used. `value` may be a variable.
  Value compare(Test test, Value value) {
    auto expression = emitc::ExpressionOp::create(b, b.getI1Type(), value);
    mlir::OpBuilder::InsertionGuard guard(b);
    Value left = b.createBlock(&expression.getRegion(), {}, value.getType(), b.getLoc())->getArgument(0);
    if (isa<emitc::LValueType>(left.getType()))
      left = load(Kind::Integer, left);
    Value zero = emitc::ConstantOp::create(b, b.getI64Type(), b.getI64IntegerAttr(0));
    emitc::CmpPredicate predicate = test == Test::Negative      ? emitc::CmpPredicate::lt
                                    : test == Test::NotNegative ? emitc::CmpPredicate::ge
                                                                : emitc::CmpPredicate::ne;
    emitc::YieldOp::create(b, emitc::CmpOp::create(b, b.getI1Type(), predicate, left, zero));
    return expression;
  }

  /// A branch or a loop may give what nothing reads, which C compilers warn of.
  void silenceUnused(emitc::FuncOp function) {
    function.walk([&](Operation *op) {
      bool isUnread = isa<emitc::VariableOp>(op)
                          ? llvm::all_of(op->getUsers(), llvm::IsaPred<emitc::AssignOp>)
                          : isa<emitc::CallOpaqueOp>(op) && op->getNumResults() == 1 && op->use_empty();
      if (isUnread) {
        b.setInsertionPointAfter(op);
        emitc::VerbatimOp::create(b, "(void){};", op->getResults());
      }
    });
  }

  mlir::ImplicitLocOpBuilder b;
  ArrayRef<Parameter> parameters;
  SmallVector<bool> used;
};

} // namespace

LoweredHost lowerToEmitC(const HostInterface &interface, const NativeNames &names) {
  return lowerToNative<emitc::EmitCDialect, EmitCBuilder>(interface, names);
}

std::string translateToC(mlir::ModuleOp lowered) {
  std::string all;
  for (Operation &op : *lowered.getBody()) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    if (failed(emitc::translateToCpp(&op, stream)))
      throw InternalError("the host program cannot be written as C");
    if (auto names = op.getAttrOfType<mlir::ArrayAttr>(kParametersAttr)) {
      size_t place = text.find('(');
      for (auto [number, name] : llvm::enumerate(names.getAsValueRange<mlir::StringAttr>())) {
        std::string numbered = "v" + std::to_string(number + 1);
        place = text.find(numbered, place);
        text.replace(place, numbered.size(), name);
        place += name.size();
      }
    }
    all += text;
  }
  return all;
}

StringRef hostHeader() {
  return
#include "compiler/host/pliant_host.h.inc"
      ;
}

} // namespace pliant
