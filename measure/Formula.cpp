#include "measure/Formula.h"

#include "compiler/shape/Dim.h"

namespace pliant::measure {

Sizes sizesIn(const pliant_model &model, const Feed &feed) {
  Sizes sizes;
  for (size_t i = 0; const pliant_port *port = pliant_model_input(&model, i); ++i)
    for (size_t position = 0; const pliant_axis *axis = pliant_port_axis(port, position); ++position)
      if (axis->size < 0)
        sizes[axis->name] = feed.at(pliant_port_name(port)).shape.at(position);
  return sizes;
}

std::optional<int64_t> evaluate(std::string_view formula, const Sizes &sizes) {
  const std::optional<Dim> parsed = Dim::parse(formula);
  if (!parsed)
    return std::nullopt;
  const auto sizeOf = [&](Dim symbol) -> std::optional<Dim> {
    const auto found = sizes.find(symbol.atom()->name);
    return found == sizes.end() ? std::nullopt : std::optional<Dim>(found->second);
  };
  return parsed->substitute(sizeOf).constant();
}

} // namespace pliant::measure
