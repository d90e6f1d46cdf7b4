// Answers requests of different lengths at once, on one model that maps a vector of floats to a float output:
//
//   build/bin/serve_requests model.pliant
#include <pliant/pliant.h>

#include <future>
#include <iostream>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace {

using Model = std::unique_ptr<pliant_model, decltype(&pliant_model_destroy)>;
using Tensor = std::unique_ptr<pliant_tensor, decltype(&pliant_tensor_destroy)>;

void check(pliant_status status) {
  if (status != PLIANT_OK)
    throw std::runtime_error(pliant_error_message());
}

Model load(const char *path) {
  pliant_model_options options{};
  options.struct_size = sizeof options;
  options.threads = 1; // The requests bring their own.
  options.memory_limit = 1 << 30;
  pliant_model *loaded = nullptr;
  check(pliant_model_load(path, &options, &loaded));
  Model model(loaded, pliant_model_destroy);
  if (pliant_model_input_count(loaded) != 1 || pliant_model_output_count(loaded) != 1 ||
      pliant_port_type(pliant_model_output(loaded, 0)) != PLIANT_TYPE_FLOAT32)
    throw std::runtime_error("the model must have one input, and one float32 output");
  return model;
}

/// The model's answer to 1, 2, ..., length.
std::vector<float> answer(pliant_model *model, int64_t length) {
  std::vector<float> values(length);
  std::iota(values.begin(), values.end(), 1.0F);
  const pliant_input input{pliant_port_name(pliant_model_input(model, 0)), PLIANT_TYPE_FLOAT32, 1, &length,
                           values.data()};
  pliant_run_options options{};
  options.struct_size = sizeof options;
  options.timeout = 10;
  pliant_tensor *result = nullptr;
  check(pliant_model_run(model, &input, 1, &result, 1, &options));
  const Tensor output(result, pliant_tensor_destroy);
  const auto *data = static_cast<const float *>(pliant_tensor_data(result));
  const size_t count = pliant_tensor_bytes(result) / sizeof *data;
  return {data, data + count};
}

} // namespace

int main(int argc, char **argv) try {
  if (argc != 2)
    throw std::runtime_error("usage: serve_requests MODEL.pliant");
  const Model model = load(argv[1]);
  std::cout << pliant_model_target(model.get()) << "\n";
  std::vector<std::future<std::vector<float>>> requests;
  for (int64_t length = 1; length <= 3; ++length)
    requests.push_back(std::async(std::launch::async, answer, model.get(), length));
  for (auto &request : requests) {
    for (const float value : request.get())
      std::cout << value << " ";
    std::cout << "\n";
  }
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
