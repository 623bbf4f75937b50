// Threads that share the turns of one large loop when there are cores to spare.
#pragma once

#include <cstdint>

namespace logjoint {

// As many as are wanted, or one a core if that is 0, but no more than LOGJOINT_THREADS.
std::int64_t allowed_threads(std::int64_t wanted);

class SharedWork {
 public:
  // Doubles of private space that a thread needs for a turn.
  virtual std::int64_t space_needed() const = 0;
  virtual void run(std::int64_t turn, double* space) const noexcept = 0;

 protected:
  ~SharedWork() = default;
};

// Runs every turn, or none if there is no core to spare; says which.
bool share_among_threads(const SharedWork& work, std::int64_t turns) noexcept;

// While one lives, its thread counts as using a core, as a chain's thread does.
class BusyThread {
 public:
  BusyThread();
  ~BusyThread();
  BusyThread(const BusyThread&) = delete;
  BusyThread& operator=(const BusyThread&) = delete;
};

}  // namespace logjoint
