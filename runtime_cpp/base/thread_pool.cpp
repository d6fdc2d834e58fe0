#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <utility>

#if defined(__linux__)
#include <sched.h>
#endif

namespace meshc {
namespace {

// Ops follow each other within microseconds, and waking a sleeping thread takes far longer.
constexpr auto kSpinBeforeSleep = std::chrono::microseconds(500);
constexpr int kSpinsPerYield = 512;

int available_processors() {
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    return CPU_COUNT(&allowed);
  }
#endif
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

int current_processor() {
#if defined(__linux__)
  return sched_getcpu();
#else
  return -1;
#endif
}

/// Moves this thread off a processor, without tying it to another. The scheduler can take most of a
/// second to part two busy threads that it has put together.
void leave_processor([[maybe_unused]] int processor) {
#if defined(__linux__)
  cpu_set_t allowed;
  if (processor >= 0 && processor == current_processor() &&
      sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    cpu_set_t others = allowed;
    CPU_CLR(processor, &others);
    if (sched_setaffinity(0, sizeof(others), &others) == 0) {
      sched_setaffinity(0, sizeof(allowed), &allowed);
    }
  }
#endif
}

/// Tells the processor that this thread is spinning.
void pause_briefly() {
#if defined(__x86_64__)
  asm volatile("pause");
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Spins for a moment, and then lets other threads run. Says whether the condition came true.
template <class Condition>
bool spin_for(Condition condition) {
  for (int spin = 0; spin < kSpinsPerYield; ++spin) {
    if (condition()) {
      return true;
    }
    pause_briefly();
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads > 0 ? threads : available_processors()) {
  for (int thread = 1; thread < size(); ++thread) {
    workers_.emplace_back([this, thread] { serve(thread); });
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& worker : workers_) {
    worker.join();
  }
}

void ThreadPool::run(int count, const Task& task) {
  task_ = &task;
  unfinished_ = count;
  for (int thread = 0; thread < size(); ++thread) {
    shares_[thread].tasks = Range{first_task(count, thread), first_task(count, thread + 1)};
  }
  if (count > 1) {
    callers_processor_.store(current_processor(), std::memory_order_relaxed);
    ++generation_;
    generation_.notify_all();
  }

  work(0);
  while (!spin_for([this] { return unfinished_ == 0; })) {
  }

  if (failure_) {
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void ThreadPool::serve(int thread) {
  for (std::uint32_t seen = 0;;) {
    while (generation_ == seen && idle_prefetch(thread).fetch_some()) {
    }

    const auto deadline = std::chrono::steady_clock::now() + kSpinBeforeSleep;
    while (!spin_for([&] { return generation_ != seen; })) {
      if (std::chrono::steady_clock::now() > deadline) {
        generation_.wait(seen);
      }
    }
    seen = generation_;
    if (stopping_) {
      return;
    }
    leave_processor(callers_processor_.load(std::memory_order_relaxed));
    work(thread);
  }
}

void ThreadPool::work(int thread) {
  int finished = 0;
  for (int distance = 0; distance < size(); ++distance) {
    const int owner = (thread + distance) % size();
    for (int index; (index = claim(owner, owner == thread)) >= 0; ++finished) {
      try {
        (*task_)(index, thread);
      } catch (...) {
        const std::lock_guard lock(failure_lock_);
        if (!failure_ || index < failed_index_) {
          failure_ = std::current_exception();
          failed_index_ = index;
        }
      }
    }
  }
  unfinished_ -= finished;
}

int ThreadPool::claim(int owner, bool from_front) {
  std::atomic<Range>& tasks = shares_[owner].tasks;
  for (Range left = tasks; left.begin < left.end;) {
    const Range rest =
        from_front ? Range{left.begin + 1, left.end} : Range{left.begin, left.end - 1};
    if (tasks.compare_exchange_weak(left, rest)) {
      return from_front ? left.begin : rest.end;
    }
  }
  return -1;
}

}  // namespace meshc
