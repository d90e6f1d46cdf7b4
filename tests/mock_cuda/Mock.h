// A CUDA device made of the CPU, as strict as a real one. The host cannot read its memory, a stream's work waits until
// someone waits for it, and every call needs a current context. A call that breaks a rule ends the process.
#pragma once

#include <cstddef>
#include <functional>

namespace mock {

void require(bool holds, const char *rule);

/// Where the mock itself can reach these bytes of the device's memory. Null stays null.
char *reach(const void *address, size_t bytes = 0);

void enqueue(void *stream, std::function<void()> work);

} // namespace mock

extern "C" int cuStreamSynchronize(void *stream);
