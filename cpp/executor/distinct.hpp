// Finds the earlier equal of an item. A program has tens of thousands, so nothing is allocated for
// each, as a standard map would.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

namespace logjoint {

inline std::uint32_t hash_of(std::initializer_list<std::int64_t> numbers) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  std::uint64_t hash = 0;
  for (const std::int64_t number : numbers) hash = (hash ^ hash >> 29 ^ number) * kGoldenRatio;
  return hash >> 32;
}

// The items are the caller's, and known here by number.
class Distinct {
 public:
  // The number of an earlier item for which `is_equal` holds, or else `number`, which is added.
  template <class IsEqual>
  int first_equal(int number, std::uint32_t hash, IsEqual is_equal) {
    if (2 * ++count_ > entries_.size()) grow();
    Entry& entry = find(hash, is_equal);
    if (entry.number < 0) {
      entry = {hash, number};
    } else {
      --count_;
    }
    return entry.number;
  }

 private:
  struct Entry {
    std::uint32_t hash = 0;
    int number = -1;
  };

  template <class IsEqual>
  Entry& find(std::uint32_t hash, IsEqual is_equal) {
    for (std::size_t at = hash;; ++at) {
      Entry& entry = entries_[at & (entries_.size() - 1)];
      if (entry.number < 0 || (entry.hash == hash && is_equal(entry.number))) return entry;
    }
  }

  void grow() {
    std::vector<Entry> old(entries_.empty() ? 256 : 4 * entries_.size());
    old.swap(entries_);
    for (const Entry& entry : old) {
      if (entry.number >= 0) find(entry.hash, [](int) { return false; }) = entry;
    }
  }

  std::vector<Entry> entries_;
  std::size_t count_ = 0;
};

}  // namespace logjoint
