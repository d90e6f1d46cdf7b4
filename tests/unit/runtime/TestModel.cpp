#include "tests/unit/runtime/TestModel.h"

#include <algorithm>

namespace pliant::test {

using namespace format;

namespace {

template <typename Table>
Table &append(std::vector<std::unique_ptr<Table>> &tables) {
  return *tables.emplace_back(std::make_unique<Table>());
}

} // namespace

TestModel::TestModel() {
  model.program = std::make_unique<ProgramT>();
  model.description = "{}";
  block = &model.program->body;
}

uint32_t TestModel::constant(int64_t value) {
  model.program->registers.push_back(value);
  return model.program->registers.size() - 1;
}

uint32_t TestModel::dimension(const std::string &name, int64_t least, int64_t most, int64_t typical) {
  append(model.symbols) = {{}, name, constant(0), least, most, typical};
  return model.symbols.back()->reg;
}

uint32_t TestModel::compute(Operator op, uint32_t a, uint32_t b) {
  const uint32_t result = constant(0);
  add(ComputeT{{}, {Operation(op, result, a, b)}});
  return result;
}

uint32_t TestModel::read(uint32_t buffer, uint32_t element, ElementType type) {
  const uint32_t result = constant(0);
  add(ReadElementT{{}, result, buffer, element, type});
  return result;
}

uint32_t TestModel::input(const std::string &name, ElementType type, const std::vector<Axis> &shape) {
  PortT &port = append(model.inputs);
  port.name = name;
  port.type = type;
  for (const Axis &axis : shape) {
    AxisT &stored = append(port.shape);
    if (const auto *size = std::get_if<int64_t>(&axis))
      stored.size = *size;
    else
      stored.symbol =
          std::ranges::find(model.symbols, std::get<std::string>(axis), &SymbolT::name) - model.symbols.begin();
  }
  return port.buffer = newBuffer();
}

uint32_t TestModel::output(const std::string &name, ElementType type, const std::vector<uint32_t> &shape) {
  add(AllocateOutputT{{}, static_cast<uint32_t>(model.outputs.size()), shape});
  PortT &port = append(model.outputs);
  port.name = name;
  port.type = type;
  while (port.shape.size() < shape.size())
    append(port.shape).text = "?";
  return port.buffer = newBuffer();
}

uint32_t TestModel::weight(const std::vector<float> &values) {
  WeightT &stored = append(model.weights);
  stored.data = std::make_unique<Blob>(writer.append(std::as_bytes(std::span(values))));
  return stored.buffer = newBuffer();
}

uint32_t TestModel::temporary(uint32_t bytes) {
  const uint32_t buffer = newBuffer();
  add(AllocateArenaT{{}, model.program->arena_count++, bytes, {View(buffer, constant(0))}});
  return buffer;
}

VariantT TestModel::variant(Entry entry, std::vector<uint32_t> buffers, std::vector<uint32_t> symbols, uint32_t tasks) {
  return {.guard = constant(0),
          .entry = static_cast<uint32_t>(entry),
          .buffers = std::move(buffers),
          .symbols = std::move(symbols),
          .tasks = tasks,
          .cycles = constant(1'000'000),
          .scratch = constant(entry == Entry::Scale ? 4 : 0)};
}

void TestModel::launch(const std::vector<VariantT> &variants) {
  LaunchT action;
  action.number = launches++;
  action.faults = {"Gather (node 'embed')"};
  for (const VariantT &each : variants)
    append(action.variants) = each;
  add(std::move(action));
}

void TestModel::reveal(const std::vector<uint32_t> &registers) {
  const uint32_t count = constant(std::ssize(registers));
  launch({variant(Entry::Reveal, {output("registers", ElementType::Int64, {count})}, registers, count)});
}

void TestModel::addLibrary(const char *file, std::vector<std::string> features) {
  LibraryT &library = append(model.libraries);
  library.target = "cpu";
  library.features = std::move(features);
  const std::string code = readFile(file);
  library.code = std::make_unique<Blob>(writer.append(std::as_bytes(std::span(code))));
  library.entries = {"scale", "gather", "reveal", "edition"};
}

std::filesystem::path TestModel::save() {
  if (model.libraries.empty())
    addLibrary(TEST_KERNELS_1, {});
  writer.finish(model);
  return folder / "model.pliant";
}

measure::Model TestModel::load(pliant_model_options options) {
  options.struct_size = sizeof options;
  return measure::createModel(*measure::openArtifact(save()), options);
}

void buildSixTimes(TestModel &built) {
  const uint32_t n = built.dimension("n");
  const uint32_t x = built.input("x", ElementType::Float32, {"n"});
  const uint32_t doubled = built.temporary(built.compute(Operator::Mul, n, built.constant(4)));
  const uint32_t y = built.output("y", ElementType::Float32, {n});
  built.launch({built.variant(Entry::Scale, {x, doubled}, {built.constant(2)}, n)});
  built.launch({built.variant(Entry::Scale, {doubled, y}, {built.constant(3)}, n)});
}

} // namespace pliant::test
