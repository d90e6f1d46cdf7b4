#include "compiler/export/Export.h"

#include "compiler/export/files/pliant_tables.h"
#include "compiler/support/CText.h"
#include "runtime/format/CpuFeatures.h"
#include "runtime/format/ElementTypes.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace pliant {
namespace {

using llvm::formatv;
using llvm::StringRef;
using Ports = std::vector<std::unique_ptr<format::PortT>>;

/// What stands for the model's name in the files and their names.
constexpr llvm::StringLiteral kSampleName = "example_pliant";

constexpr std::pair<llvm::StringLiteral, llvm::StringLiteral> kFiles[] = {
#include "compiler/export/Files.inc"
};

/// In one pass, so that no replacement is itself searched.
std::string filledIn(StringRef text, llvm::ArrayRef<std::pair<std::string, std::string>> replacements) {
  std::string result;
  while (!text.empty()) {
    const auto *found = llvm::find_if(replacements, [&](const auto &pair) { return text.starts_with(pair.first); });
    result += found == replacements.end() ? text.take_front() : StringRef(found->second);
    text = text.drop_front(found == replacements.end() ? 1 : found->first.size());
  }
  return result;
}

void listPorts(const Ports &ports, StringRef kind, std::vector<std::string> &lines) {
  for (auto [number, port] : llvm::enumerate(ports)) {
    auto sizes = llvm::map_range(port->shape, [](const auto &axis) {
      return axis->size < 0 ? cString(axis->text) : std::to_string(axis->size);
    });
    lines.push_back(formatv("  {0}[{1}] is {2}: {3}[{4}]", kind, number, cString(port->name),
                            format::findElementType(port->type)->name, llvm::join(sizes, ", ")));
  }
}

/// C has no empty arrays.
std::string arrayOf(StringRef type, const std::vector<std::string> &items, StringRef between) {
  return items.empty() ? "NULL"
                       : ("(const " + type + "[]){" + between.ltrim(',') + llvm::join(items, between) + "}").str();
}

std::string portTable(const Ports &ports, const format::ModelT &model) {
  std::vector<std::string> rows;
  for (const auto &port : ports) {
    std::vector<std::string> axes;
    for (const auto &axis : port->shape) {
      const format::SymbolT *symbol = axis->symbol < 0 ? nullptr : model.symbols[axis->symbol].get();
      axes.push_back(formatv("{{{0}, {1}, {2}, {3}, {4}}", axis->size, cString(axis->text),
                             symbol ? std::max<int64_t>(symbol->least, 0) : 0, symbol ? symbol->most : 0,
                             axis->symbol));
    }
    const format::ElementTypeInfo &type = *format::findElementType(port->type);
    rows.push_back(formatv("{{{0}, \"{1}\", {2}, {3}, {4}}", cString(port->name), type.name, type.size, axes.size(),
                           arrayOf("pliant_export_axis", axes, ",\n            ")));
  }
  return arrayOf("pliant_export_port", rows, ",\n        ");
}

std::string probeTable(const Target &target) {
  std::vector<std::string> rows;
  for (const std::string &feature : target.features) {
    auto [leaf, bit, subleaf, word, saved, permission] = format::findCpuFeature(feature)->probe;
    rows.push_back(
        formatv("{{{0:x}, {1}, {2}, {3}, {4:x}, {5}} /* {6} */", leaf, bit, subleaf, word, saved, permission, feature));
  }
  return arrayOf("pliant_cpu_probe", rows, ",\n            ");
}

} // namespace

void Export::addFile(const std::string &file, std::string_view bytes) {
  folder.append(file, bytes);
  if (!file.ends_with(".h"))
    sources.push_back(file);
}

void Export::addWeight(std::span<const std::byte> bytes) {
  weightOffsets.push_back(weightsSize);
  std::string_view all(reinterpret_cast<const char *>(bytes.data()), bytes.size());
  std::string_view whole = all.substr(0, all.size() / PLIANT_ALIGNMENT * PLIANT_ALIGNMENT);
  std::string padded(all.substr(whole.size()));
  padded.resize(llvm::alignTo(padded.size(), PLIANT_ALIGNMENT));
  for (std::string_view part : {whole, std::string_view(padded)}) {
    folder.append(weightsFile(), part);
    weightsSize += part.size();
    weightsChecksum = pliant_checksum(weightsChecksum, part.data(), part.size());
  }
}

std::string Export::tables(const format::ModelT &ports, size_t arenas) const {
  std::string text = "/* The model's inputs, outputs, weights and targets. Written by Pliant. */\n"
                     "#include \"pliant_tables.h\"\n\n";
  std::vector<std::string> offsets, rows;
  offsets.reserve(weightOffsets.size());
  for (uint64_t offset : weightOffsets)
    offsets.push_back((offsets.size() % 8 == 0 ? "\n        " : " ") + std::to_string(offset));
  for (const auto &[target, program] : levels) {
    unsigned allowed = 0;
    auto allows = [&](const std::string &feature) { return format::findCpuLevel(target.name)->allows(feature); };
    for (auto [number, other] : llvm::enumerate(levels))
      allowed |= llvm::all_of(other.first.features, allows) ? 1U << number : 0;
    text += "pliant_host_program " + program + ";\n\n";
    rows.push_back(formatv("{{\"{0}\", {1}, {2:x}, {3}, {4}}", target.name, program, allowed, target.features.size(),
                           probeTable(target)));
  }
  text += "const pliant_tables " + name + "_tables = {\n";
  auto field = [&](StringRef member, const auto &value) { text += formatv("    .{0} = {1},\n", member, value); };
  field("input_count", ports.inputs.size());
  field("output_count", ports.outputs.size());
  field("symbol_count", ports.symbols.size());
  field("arena_count", arenas);
  field("weight_count", weightOffsets.size());
  field("level_count", levels.size());
  field("unused_count", ports.outputs.empty() ? 0 : ports.outputs[0]->buffer - ports.inputs.size());
  field("inputs", portTable(ports.inputs, ports));
  field("outputs", portTable(ports.outputs, ports));
  field("weight_offsets", arrayOf("uint64_t", offsets, ","));
  field("weights_size", weightsSize);
  field("weights_checksum", "UINT64_C(0x" + llvm::utohexstr(weightsChecksum) + ")");
  field("levels", arrayOf("pliant_level", rows, ",\n        "));
  return text + "};\n";
}

void Export::finish(const format::ModelT &ports, size_t arenas) {
  folder.append(weightsFile(), "");
  addFile(name + "_tables.c", tables(ports, arenas));
  std::vector<std::string> lines;
  listPorts(ports.inputs, "inputs", lines);
  listPorts(ports.outputs, "outputs", lines);
  const std::pair<std::string, std::string> replacements[] = {
      {kSampleName.str(), name},
      {kSampleName.upper(), StringRef(name).upper()},
      {"PORTS", llvm::join(lines, "\n * ")},
      {" SOURCES", "\n  " + name + ".c\n  " + llvm::join(sources, "\n  ")}};
  for (auto [file, text] : kFiles)
    folder.append(filledIn(file, replacements), filledIn(text, replacements));
  folder.commit();
}

} // namespace pliant
