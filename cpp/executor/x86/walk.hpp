// How machine code goes through a loop's points, and where it finds their elements.
//
// One trip through the body works on several registers' worth of points, its copies: a part of a
// long row, or a few short rows.
#pragma once

#include <vector>

#include "executor/x86/stretch.hpp"

namespace logjoint::x86 {

// The points of one register, counted from the first of the trip.
struct Copy {
  std::int64_t row, first;
  int count;
};

// Where a reference is at the start of a trip.
struct Walker {
  const Reference* reference;
  Pointer data, index;
  const std::int32_t* entries = nullptr;  // of its table, if every trip looks up the same ones
};

class Walk {
 public:
  Walk(const Loop& loop, Stretch& stretch);

  int lanes() const { return lanes_; }
  std::int64_t points_in_trip() const { return points_; }
  std::int64_t rows_in_trip() const { return rows_; }
  // How often the code for an axis runs. What that leaves of the last two comes after it.
  std::int64_t turns(std::size_t axis) const { return turns_[axis]; }
  bool is_straight() const { return is_straight_; }

  std::vector<Copy> copies(std::int64_t rows, std::int64_t points) const;

  // May emit code, so all must be asked for before the loop starts.
  Walker walker(const Reference& reference) const;

  // In elements, without what an index adds.
  static std::int64_t offset_of(const Reference& reference, std::int64_t row, std::int64_t point);
  static std::vector<Address> addresses(const Walker& walker, const Copy& copy);

  // The value of a copy's elements, if straight code has just stored them; otherwise kNone.
  Value recall(const Reference& reference, const Copy& copy, int lanes) const;
  void remember(const Reference& reference, const Copy& copy, int lanes, Value value) const;

 private:
  Stretch& stretch_;
  int lanes_;
  std::int64_t points_, rows_ = 1;
  std::vector<std::int64_t> turns_;
  bool is_straight_;
};

}  // namespace logjoint::x86
