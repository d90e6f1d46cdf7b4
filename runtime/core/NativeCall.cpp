#include "runtime/core/NativeCall.h"

#include <exception>

namespace pliant::runtime {
namespace {

struct Call : pliant_host {
  Host &host;
  std::exception_ptr failure;
};

/// A member of Host as a function of pliant_host, whose type decides the result and arguments here.
template <auto Member, typename Result, typename... Arguments>
Result forward(pliant_host *table, Arguments... arguments) {
  Call &call = *static_cast<Call *>(table);
  try {
    return (call.host.*Member)(arguments...);
  } catch (...) {
    call.failure = std::current_exception();
    call.stopped |= PLIANT_HOST_FAILED;
    return Result();
  }
}

} // namespace

void callNative(pliant_host_program *program, Host &host, const int64_t *sizes, void *const *inputs,
                void *const *weights) {
  Call call{{.arena = forward<&Host::arena>,
             .output = forward<&Host::output>,
             .copy = forward<&Host::copy>,
             .append = forward<&Host::append>,
             .swap = forward<&Host::swap>,
             .draw = forward<&Host::draw>,
             .launch = forward<&Host::launch>,
             .refuse = forward<&Host::refuse>,
             .poll = forward<&Host::poll>,
             .transfer = forward<&Host::transfer>,
             .launch_on_device = forward<&Host::launchOnDevice>,
             .call_engine = forward<&Host::callEngine>},
            host};
  if (host.observes())
    call.observe = forward<&Host::observe>;
  program(&call, sizes, inputs, weights);
  if (call.failure)
    std::rethrow_exception(call.failure);
  if (call.stopped != 0)
    failOverflow();
}

} // namespace pliant::runtime
