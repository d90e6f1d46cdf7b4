#pragma once

#include "runtime/core/Descriptor.h"

#include <atomic>
#include <functional>
#include <future>
#include <memory>

namespace pliant::runtime {

/// Turns a file's mapping into a private copy while it is in use, so that a large model need not wait for fresh memory
/// before its first answer. Until that is done, a lease makes the system hold up whoever opens the file to write it.
class LeasedCopy {
public:
  /// Null if there is no lease to be had: the file is another user's, is open for writing, or is on a network.
  static std::unique_ptr<LeasedCopy> tryLease(int file);

  explicit LeasedCopy(int leased) : file(leased) {}
  LeasedCopy(const LeasedCopy &) = delete;
  LeasedCopy &operator=(const LeasedCopy &) = delete;
  ~LeasedCopy();

  /// `mapping` is of the whole file, starts on a huge page, and outlives this. A fork waits for the copy.
  /// `isIntact` checks the finished copy, if there is any doubt.
  void start(std::span<std::byte> mapping, const std::function<bool()> &isIntact);
  /// Whether the file has changed nonetheless. The system ends a lease if its process stays stopped for long.
  bool hasFailed() const { return failed.load(std::memory_order_relaxed); }

private:
  void replace(std::span<std::byte> mapping, std::byte *copy);

  const Descriptor file;
  std::atomic<bool> isUnwanted = false, failed = false;
  std::future<void> finished;
};

} // namespace pliant::runtime
