#pragma once

#include <pthread.h>
#include <sched.h>

namespace pliant::runtime {

/// Moves a thread to another of its CPUs if it is on the calling thread's, and leaves its affinity as it was.
///
/// In a virtual machine Linux often takes an idle CPU for a busy one, and queues a new or woken thread behind the one
/// that started it. The two can then share a core for many milliseconds.
inline void moveOffThisCpu(pthread_t thread) {
  cpu_set_t allowed;
  if (pthread_getaffinity_np(thread, sizeof allowed, &allowed) != 0)
    return;
  cpu_set_t others = allowed;
  CPU_CLR(sched_getcpu(), &others);
  if (pthread_setaffinity_np(thread, sizeof others, &others) == 0)
    pthread_setaffinity_np(thread, sizeof allowed, &allowed);
}

} // namespace pliant::runtime
