// The host threads on which emulated cores run.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/idle_prefetch.h"

namespace meshc {

class ThreadPool {
 public:
  using Task = std::function<void(int index, int thread)>;

  /// A pool of so many threads, the caller's included. 0 asks for one per available processor.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  /// Runs tasks 0 to count - 1. A thread takes neighbouring tasks in order, because they tend to
  /// share data, and then helps the others. If tasks throw, the lowest one's exception is rethrown.
  void run(int count, const Task& task);

  /// The first task that a thread takes, of so many.
  int first_task(int count, int thread) const { return (count * thread + size() - 1) / size(); }

  /// What a thread fetches while it waits for tasks. Only its own tasks may use it.
  IdlePrefetch& idle_prefetch(int thread) { return shares_[thread].idle_prefetch; }

 private:
  struct alignas(8) Range {
    std::int32_t begin = 0;
    std::int32_t end = 0;
  };

  struct alignas(128) Share {
    std::atomic<Range> tasks;
    alignas(128) IdlePrefetch idle_prefetch;
  };

  void serve(int thread);
  void work(int thread);
  int claim(int owner, bool from_front);

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  const Task* task_ = nullptr;

  alignas(128) std::atomic<std::uint32_t> generation_ = 0;
  std::atomic<int> callers_processor_ = -1;
  std::atomic<bool> stopping_ = false;
  alignas(128) std::atomic<int> unfinished_ = 0;

  alignas(128) std::mutex failure_lock_;
  std::exception_ptr failure_;
  int failed_index_ = 0;
};

}  // namespace meshc
