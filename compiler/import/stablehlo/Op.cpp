#include "compiler/import/stablehlo/Op.h"

#include "mlir/AsmParser/AsmParser.h"
#include "llvm/Support/ScopedPrinter.h"

namespace pliant::importer::hlo {

Fields fieldsOf(Operation *source) {
  mlir::NamedAttrList all(source->getAttrDictionary());
  if (!source->isRegistered())
    if (auto properties = llvm::dyn_cast_if_present<mlir::DictionaryAttr>(source->getPropertiesAsAttribute()))
      for (mlir::NamedAttribute each : properties)
        all.set(each.getName(), each.getValue());
  return Fields(all);
}

int64_t Fields::integer(StringRef name, std::optional<int64_t> byDefault) const {
  return integers(name, 1, byDefault).front();
}

Axes Fields::integers(StringRef name) const {
  Axes numbers;
  auto add = [&](mlir::Attribute each) {
    auto number = dyn_cast<mlir::IntegerAttr>(each);
    if (!number || !number.getValue().isSignedIntN(48))
      refuse("its attribute '", name, "' must hold integers of up to 48 bits");
    numbers.push_back(number.getType().isInteger(1) ? !number.getValue().isZero() : number.getValue().getSExtValue());
  };
  mlir::Attribute found = find(name);
  if (auto longs = llvm::dyn_cast_if_present<mlir::DenseI64ArrayAttr>(found))
    llvm::for_each(mlir::Builder(found.getContext()).getI64ArrayAttr(longs), add);
  else if (auto flags = llvm::dyn_cast_if_present<mlir::DenseBoolArrayAttr>(found))
    llvm::append_range(numbers, flags.asArrayRef());
  else if (auto dense = llvm::dyn_cast_if_present<mlir::DenseElementsAttr>(found);
           dense && dense.size() <= 2 * kHighestRank)
    llvm::for_each(dense.getValues<mlir::Attribute>(), add);
  else if (auto list = llvm::dyn_cast_if_present<mlir::ArrayAttr>(found))
    llvm::for_each(list, add);
  else if (found)
    add(found);
  return numbers;
}

Axes Fields::integers(StringRef name, int64_t count, std::optional<int64_t> byDefault) const {
  Axes numbers = integers(name);
  if (numbers.empty() && byDefault)
    return Axes(count, *byDefault);
  if (std::ssize(numbers) != count)
    refuse("its attribute '", name, "' holds ", std::ssize(numbers), " numbers, but needs ", count);
  return numbers;
}

StringRef Fields::word(StringRef name) const {
  mlir::Attribute found = find(name);
  if (auto text = llvm::dyn_cast_if_present<mlir::StringAttr>(found))
    return text;
  if (auto symbol = llvm::dyn_cast_if_present<mlir::FlatSymbolRefAttr>(found))
    return symbol.getValue();
  auto opaque = llvm::dyn_cast_if_present<mlir::OpaqueAttr>(found);
  return opaque ? opaque.getAttrData().rsplit(' ').second : "";
}

StringRef Fields::bodyOf(StringRef name) const {
  auto opaque = llvm::dyn_cast_if_present<mlir::OpaqueAttr>(find(name));
  if (!opaque)
    refuse("lacks its attribute '", name, "'");
  return opaque.getAttrData().split('<').second.rsplit('>').first;
}

Fields Fields::record(StringRef name) const {
  std::string text = "{" + bodyOf(name).str() + "}";
  mlir::MLIRContext *context = find(name).getContext();
  mlir::ScopedDiagnosticHandler quiet(context, [](mlir::Diagnostic &) {});
  auto fields = llvm::dyn_cast_if_present<mlir::DictionaryAttr>(mlir::parseAttribute(text, context));
  if (!fields)
    refuse("its attribute '", name, "' is malformed");
  return Fields(fields);
}

Tensor Op::input(size_t number) const {
  if (number >= source->getNumOperands())
    refuse("has too few operands");
  return frame.lookUp(source->getOperand(number));
}

Tensors Op::inputs(size_t first) const {
  return llvm::map_to_vector(source->getOperands().drop_front(first), [&](Value each) { return frame.lookUp(each); });
}

Shape Op::sizes(size_t number, int64_t count) const {
  return input(number).flatten().conform(Dim(count), "a list of sizes").contents();
}

Shape Op::list(StringRef name, size_t input, int64_t count, std::optional<int64_t> byDefault) const {
  bool isDynamic = StringRef(kindOf(source)).contains("dynamic_");
  return isDynamic ? sizes(input, count) : Shape(ArrayRef(integers(name, count, byDefault)));
}

mlir::RankedTensorType Op::resultType() const {
  if (source->getNumResults() == 0)
    refuse("has too few results");
  return tensorTypeOf(source->getResult(0));
}

DataType Op::resultElement() const { return dataTypeFor(resultType().getElementType()); }

Shape Op::resultShape() const {
  if (!resultType().hasStaticShape())
    refuse("needs a result of static shape");
  return Shape(resultType().getShape());
}

mlir::Region &Op::region(size_t number) const {
  if (number >= source->getNumRegions() || !source->getRegion(number).hasOneBlock() ||
      source->getRegion(number).front().empty())
    refuse("lacks a region of one block");
  return source->getRegion(number);
}

Tensors Op::run(size_t number, ArrayRef<Tensor> arguments, size_t count) const {
  return Frame(frame.program, &frame, false).run(region(number), arguments, count);
}

Tensors Op::runLifted(size_t number, ArrayRef<Tensor> arguments, size_t count) const {
  Tensors results = Frame(frame.program, &frame, true).run(region(number), arguments, count);
  for (Tensor &result : results)
    result = result.expand(arguments.front().shape()).labelled(result.dataType());
  return results;
}

Tensors Op::call(StringRef function, ArrayRef<Tensor> arguments) const {
  auto callee = frame.program.functions.lookup<mlir::func::FuncOp>(function);
  if (!callee || callee.isExternal())
    refuse("calls @", function, ", which the module does not define");
  return Frame(frame.program, nullptr, frame.isLifted).run(callee.getBody(), arguments);
}

DataType dataTypeFor(Type element) {
  constexpr std::pair<StringRef, StringRef> kFloats[] = {
      {"f16", "float16"},
      {"bf16", "bfloat16"},
      {"f32", "float32"},
      {"f64", "float64"},
      {"f8E4M3FN", "float8_e4m3fn"},
      {"f8E4M3FNUZ", "float8_e4m3fnuz"},
      {"f8E5M2", "float8_e5m2"},
      {"f8E5M2FNUZ", "float8_e5m2fnuz"},
      {"f4E2M1FN", "float4_e2m1fn"},
  };
  std::string spelled = llvm::to_string(element), name;
  if (auto integer = dyn_cast<mlir::IntegerType>(element))
    name =
        integer.getWidth() == 1 ? "bool" : (integer.isUnsigned() ? "uint" : "int") + std::to_string(integer.getWidth());
  for (auto [own, ours] : kFloats)
    name = own == spelled ? ours.str() : name;
  const format::ElementTypeInfo *found = format::findElementType(name);
  if (!found)
    refuse("Pliant does not support the element type ", spelled);
  return found->type;
}

mlir::RankedTensorType tensorTypeOf(Value value) {
  auto type = dyn_cast<mlir::RankedTensorType>(value.getType());
  if (!type)
    refuse("Pliant supports only tensors of known rank, not ", llvm::to_string(value.getType()));
  return type;
}

std::string kindOf(Operation *source) {
  StringRef name = source->getName().getStringRef();
  name.consume_front("stablehlo.");
  return name.str() + (name == "custom_call" ? " @" + fieldsOf(source).word("call_target_name").str() : "");
}

Axes otherAxes(int64_t rank, ArrayRef<int64_t> these, ArrayRef<int64_t> those) {
  Axes given = joined<int64_t>(these, those), taken = normalizeAxes(given, rank);
  if (taken != given)
    refuse("has a negative axis");
  return llvm::filter_to_vector(llvm::seq(rank), [&](int64_t axis) { return !llvm::is_contained(taken, axis); });
}

} // namespace pliant::importer::hlo
