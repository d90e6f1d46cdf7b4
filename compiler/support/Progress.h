#pragma once

#include <mutex>
#include <string>

namespace pliant {

/// What the compile in this process is doing, for someone who waits. Any thread may set it or ask.
class Progress {
public:
  static void set(std::string now) {
    std::scoped_lock lock(mutex);
    activity = std::move(now);
  }

  static std::string get() {
    std::scoped_lock lock(mutex);
    return activity;
  }

private:
  static inline std::mutex mutex;
  static inline std::string activity;
};

} // namespace pliant
