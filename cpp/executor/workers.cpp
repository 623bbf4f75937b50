#include "executor/workers.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "executor/aligned.hpp"

namespace logjoint {
namespace {

constexpr std::int64_t kMostThreads = 16;
// Waking a thread costs about as much as a small gradient, so it first waits this long for the
// next.
constexpr std::chrono::microseconds kSpinTime{100};

thread_local int busy_depth = 0;
std::atomic<int> busy_threads = 0;

int usable_cores() {
  int cores = static_cast<int>(std::thread::hardware_concurrency());
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
#endif
  return std::max(cores, 1);
}

class Space {
 public:
  // Null if there is no memory.
  double* at_least(std::int64_t size) noexcept {
    if (size > size_) {
      try {
        data_ = allocate_aligned(size);
      } catch (const std::bad_alloc&) {
        return nullptr;
      }
      size_ = size;
    }
    return data_.get();
  }

 private:
  AlignedDoubles data_;
  std::int64_t size_ = 0;
};

// Never destroyed, since its threads outlive main.
class Pool {
 public:
  const std::int64_t cores = std::min(allowed_threads(0), kMostThreads);

  bool share(const SharedWork& work, std::int64_t turns, int helpers) {
    if (is_taken_.exchange(true)) return false;
    double* space = callers_space_.at_least(work.space_needed());
    if (space != nullptr) {
      start_workers(helpers);
      work_ = &work;
      unclaimed_ = turns << 32;
      places_ = helpers;
      ++round_;
      round_.notify_all();
      take_turns(space, true);
      places_ = 0;
      while (inside_ != 0) std::this_thread::yield();
    }
    is_taken_ = false;
    return space != nullptr;
  }

 private:
  void start_workers(int count) {
    try {
      for (; started_ < count; ++started_) std::thread([this] { serve(); }).detach();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the caller does their share
    }
  }

  // The caller works from the front and the others from the back, so that each tends to find its
  // part of the data still in its own cache.
  void take_turns(double* space, bool from_front) {
    for (std::int64_t range = unclaimed_;;) {
      const std::int64_t begin = range & 0xffffffff;
      const std::int64_t end = range >> 32;
      if (begin >= end) return;
      const std::int64_t rest = from_front ? range + 1 : range - (std::int64_t{1} << 32);
      if (!unclaimed_.compare_exchange_weak(range, rest)) continue;
      work_->run(from_front ? begin : end - 1, space);
      range = unclaimed_;
    }
  }

  void serve() {
    Space own;
    for (unsigned seen = 0;;) {
      const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
      while (round_ == seen && std::chrono::steady_clock::now() < deadline) {
      }
      round_.wait(seen);
      seen = round_;
      ++inside_;
      int free = places_;
      while (free > 0 && !places_.compare_exchange_weak(free, free - 1)) {
      }
      if (free > 0) {
        if (double* space = own.at_least(work_->space_needed())) take_turns(space, false);
      }
      --inside_;
    }
  }

  std::atomic<bool> is_taken_ = false;
  std::atomic<unsigned> round_ = 0;
  std::atomic<int> places_ = 0, inside_ = 0;
  std::atomic<std::int64_t> unclaimed_ = 0;  // the first turn, and above it the end
  const SharedWork* work_ = nullptr;
  Space callers_space_;
  int started_ = 0;
};

std::atomic<Pool*> current_pool = nullptr;

// A forked child has none of the threads.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] {
  current_pool = nullptr;
  busy_threads = busy_depth > 0 ? 1 : 0;
});

Pool* pool() {
  Pool* existing = current_pool;
  if (existing != nullptr) return existing;
  Pool* fresh = new (std::nothrow) Pool;
  if (current_pool.compare_exchange_strong(existing, fresh)) return fresh;
  delete fresh;
  return existing;
}

}  // namespace

std::int64_t allowed_threads(std::int64_t wanted) {
  const char* text = std::getenv("LOGJOINT_THREADS");
  const std::int64_t cap = text != nullptr ? std::strtol(text, nullptr, 10) : 0;
  const std::int64_t threads = wanted > 0 ? wanted : usable_cores();
  return cap > 0 ? std::min(threads, cap) : threads;
}

BusyThread::BusyThread() {
  if (busy_depth++ == 0) ++busy_threads;
}

BusyThread::~BusyThread() {
  if (--busy_depth == 0) --busy_threads;
}

bool share_among_threads(const SharedWork& work, std::int64_t turns) noexcept {
  const BusyThread caller;
  Pool* threads = pool();
  if (threads == nullptr || turns >= std::int64_t{1} << 31) return false;
  const auto helpers = std::min<std::int64_t>(threads->cores - busy_threads, turns - 1);
  return helpers > 0 && threads->share(work, turns, static_cast<int>(helpers));
}

}  // namespace logjoint
