// A CUDA device made of the CPU, as strict as a real one. The host cannot read its memory, a stream's work waits until
// someone waits for it, and every call needs a current context. A call that breaks a rule ends the process.
#pragma once

#include <cstddef>
#include <functional>

namespace mock {

void require(bool holds, const char *rule);

/// Where the mock itself can reach these bytes of the device's memory. Null stays null.
char *reach(const void *address, size_t bytes = 0);

/// The number in the environment variable MOCK_CUDA_`name`, by which a test changes the device.
long long setting(const char *name, long long otherwise);

void enqueue(void *stream, std::function<void()> work);

} // namespace mock

// NOLINTBEGIN(readability-identifier-naming): these are NVIDIA's names.
extern "C" {
int cuStreamSynchronize(void *stream);
int cuMemAlloc_v2(void **address, size_t bytes);
int cuMemFree_v2(void *address);
}
// NOLINTEND(readability-identifier-naming)
