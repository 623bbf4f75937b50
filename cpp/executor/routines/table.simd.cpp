// The list of routines.
#include "executor/routine.hpp"

#define LOGJOINT_ROUTINES(X) \
  X(kWalk)                   \
  X(kMarkov)                 \
  X(kRecurrence)             \
  X(kCoupledRecurrence)      \
  X(kMatmul)                 \
  X(kCholesky)               \
  X(kCholeskyAdjoint)        \
  X(kSolveLower)             \
  X(kLu)                     \
  X(kLuSolve)                \
  X(kLuDeterminant)          \
  X(kEigh)                   \
  X(kExpm)                   \
  X(kArgsort)                \
  X(kTake)                   \
  X(kPut)                    \
  X(kMax)

namespace logjoint {

#define LOGJOINT_DECLARE(routine) extern const Routine routine;
LOGJOINT_ROUTINES(LOGJOINT_DECLARE)

namespace {

const Routine* find(std::string_view name) {
#define LOGJOINT_TRY(routine) \
  if ((routine).name == name) return &(routine);
  LOGJOINT_ROUTINES(LOGJOINT_TRY)
  return nullptr;
}

}  // namespace

LOGJOINT_DEFINE_TABLE(Routines, routines){find};

}  // namespace logjoint
