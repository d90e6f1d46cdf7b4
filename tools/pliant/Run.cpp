#include "tools/pliant/Commands.h"
#include "tools/pliant/NpzWriter.h"

namespace pliant::tool {

void runCommand(const ModelArguments &arguments, const std::filesystem::path &output, double timeout) {
  arguments.protectFiles(output);
  const measure::Model model = arguments.load(*arguments.open());
  const measure::Feed feed = arguments.readInputs(*model);
  measure::Request request(*model, feed);
  const pliant_run_options options{.struct_size = sizeof options, .timeout = timeout};
  const std::span<pliant_tensor *const> tensors = request.run(&options);

  std::vector<NamedArray> arrays;
  for (pliant_tensor *tensor : tensors)
    arrays.push_back({pliant_port_name(pliant_model_output(model.get(), arrays.size())),
                      static_cast<format::ElementType>(pliant_tensor_type(tensor)),
                      {pliant_tensor_shape(tensor), pliant_tensor_rank(tensor)},
                      {static_cast<const std::byte *>(pliant_tensor_data(tensor)), pliant_tensor_bytes(tensor)}});
  writeNpz(output, arrays);
}

} // namespace pliant::tool
