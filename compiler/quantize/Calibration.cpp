#include "compiler/quantize/Calibration.h"

#include "compiler/ir/Source.h"
#include "compiler/support/Progress.h"

#include <bit>

namespace pliant::quantize {
namespace {

using format::ElementType;
using mlir::func::FuncOp;

/// The names of the ports that probes add start with this.
const std::string kOwnPort = "pliant.calibration.";

template <typename T>
std::span<const T> elementsOf(const NpyArray &array) {
  return {reinterpret_cast<const T *>(array.data.data()), array.data.size() / sizeof(T)};
}

/// Empty unless it holds floats of 16 bits or more.
std::vector<double> floatsIn(const NpyArray &array) {
  std::vector<double> floats;
  if (array.type == ElementType::Float32)
    llvm::append_range(floats, elementsOf<float>(array));
  else if (array.type == ElementType::Float64)
    llvm::append_range(floats, elementsOf<double>(array));
  else if (array.type == ElementType::Float16)
    llvm::append_range(floats, elementsOf<_Float16>(array));
  else if (array.type == ElementType::BFloat16)
    for (uint32_t half : elementsOf<uint16_t>(array))
      floats.push_back(std::bit_cast<float>(half << 16));
  return floats;
}

/// Adds up an error, a sample at a time.
class Error {
public:
  void add(ArrayRef<NpyArray> got, ArrayRef<NpyArray> expected) {
    sums.resize(expected.size());
    for (auto [sum, ours, theirs] : llvm::zip(sums, got, expected)) {
      // An output of another shape, such as a list of detections, counts as all wrong. So does a new NaN.
      const std::vector<double> own = ours.shape == theirs.shape ? floatsIn(ours) : std::vector<double>();
      for (auto [position, value] : llvm::enumerate(floatsIn(theirs))) {
        if (!(std::fabs(value) < kMasked))
          continue;
        const double difference = own.empty() || !std::isfinite(own[position]) ? value : own[position] - value;
        sum.signal += value * value;
        sum.noise += difference * difference;
      }
    }
  }

  double worst() const {
    double most = 0;
    for (auto [signal, noise] : sums)
      most = std::max(most, signal > 0 ? std::sqrt(noise / signal) : noise > 0 ? 1 : 0);
    return most;
  }

private:
  /// Models hide logits with an infinity or the least float, which would drown all the rest.
  static constexpr double kMasked = 1e30;
  struct Sum {
    double signal = 0, noise = 0;
  };
  std::vector<Sum> sums;
};

struct Copy {
  explicit Copy(mlir::ModuleOp original)
      : module(cast<mlir::ModuleOp>(original->clone(copies))), main(mainOf(*module)) {}

  mlir::DictionaryAttr portCalled(const std::string &name) {
    mlir::Builder b(main);
    return b.getDictionaryAttr(b.getNamedAttr(kPortNameAttr, b.getStringAttr(kOwnPort + name)));
  }

  void addOutput(Value original) {
    Operation *results = main.front().getTerminator();
    const unsigned number = results->getNumOperands();
    results->insertOperands(number, copies.lookup(original));
    (void)main.insertResult(number, original.getType(), portCalled(std::to_string(number)));
  }

  /// An input that holds nothing but a size.
  Dim addSize(const std::string &name) {
    const Dim size = Dim::symbol(kOwnPort + name);
    (void)main.insertArgument(main.getNumArguments(),
                              graph::TensorType::get(mlir::Builder(main).getI64Type(), {size, 0}), portCalled(name),
                              main.getLoc());
    return size;
  }

  mlir::IRMapping copies;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  FuncOp main;
};

void showStep(StringRef activity, size_t done, size_t all) {
  Progress::set(llvm::formatv("{0}, {1} of {2}", activity, done + 1, all));
}

} // namespace

Calibration::Calibration(mlir::ModuleOp module, llvm::MutableArrayRef<Choice> choices, Paths samples, LoadProbe load)
    : module(module), samples(std::move(samples)), load(std::move(load)), caches(findCaches(module)) {
  Copy copy(module);
  std::vector<std::function<void(const NpyArray &)>> observers;
  for (Choice &choice : choices)
    for (Operation *op : choice.layer.ops) {
      // What a branch computes cannot be an output.
      if (!inputOf(op) || !isa<FuncOp>(op->getParentOp()))
        continue;
      copy.addOutput(inputOf(op));
      observers.emplace_back([&usage = choice.usage, op](const NpyArray &input) {
        usage.channels.add(elementsOf<float>(input), input.shape.back());
        if (isa<graph::ConvOp>(op))
          usage.input.add(elementsOf<float>(input));
      });
      if (Value shortcut = shortcutOf(op)) {
        copy.addOutput(shortcut);
        observers.emplace_back([&choice](const NpyArray &all) { choice.usage.shortcut.add(elementsOf<float>(all)); });
      }
    }
  exact = this->load(*copy.module, /*isExact=*/true);
  for (auto [number, sample] : llvm::enumerate(this->samples)) {
    showStep("calibrating on sample", number, this->samples.size());
    const Outputs all = exact->run(sample, {});
    for (auto [output, isCache] : llvm::zip(all, caches))
      hasFloats = hasFloats || (!isCache && !floatsIn(output).empty());
    for (auto [observe, tensor] : llvm::zip_equal(observers, ArrayRef(all).drop_front(caches.size())))
      observe(tensor);
  }
}

Calibration::Outputs Calibration::counted(Outputs all) const {
  Outputs outputs;
  for (auto [output, isCache] : llvm::zip(all, caches))
    if (!isCache)
      outputs.push_back(std::move(output));
  return outputs;
}

double Calibration::errorOf(ArrayRef<Choice> choices) const {
  Copy copy(module);
  rewriteLayers(choices, copy.copies);
  const std::unique_ptr<Probe> probe = load(*copy.module, /*isExact=*/false);
  Error error;
  for (auto [number, sample] : llvm::enumerate(samples)) {
    showStep("measuring the error on sample", number, samples.size());
    error.add(counted(probe->run(sample, {})), counted(exact->run(sample, {})));
  }
  return error.worst();
}

std::vector<double> Calibration::errorsAlone(ArrayRef<Choice> choices) const {
  Copy copy(module);
  rewriteLayers(choices, copy.copies, copy.addSize("layer"));
  const std::unique_ptr<Probe> probe = load(*copy.module, /*isExact=*/true);
  auto runWith = [&](const std::filesystem::path &sample, size_t layer) {
    return counted(
        probe->run(sample, {{kOwnPort + "layer", {ElementType::Int64, {static_cast<int64_t>(layer), 0}, {}}}}));
  };
  constexpr size_t kRuns = 256;
  const size_t used = std::clamp<size_t>(kRuns / choices.size(), 1, samples.size());
  std::vector<Error> errors(choices.size());
  for (size_t number = 0; number < used; ++number) {
    const std::filesystem::path &sample = samples[(2 * number + 1) * samples.size() / (2 * used)];
    const Outputs expected = runWith(sample, choices.size());
    for (auto [layer, error] : llvm::enumerate(errors)) {
      showStep("trying each layer alone", number * errors.size() + layer, used * errors.size());
      error.add(runWith(sample, layer), expected);
    }
  }
  std::vector<double> worst;
  llvm::append_range(worst, llvm::map_range(errors, std::mem_fn(&Error::worst)));
  return worst;
}

} // namespace pliant::quantize
