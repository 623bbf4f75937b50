#include "executor/x86/walk.hpp"

#include <algorithm>

namespace logjoint::x86 {
namespace {

constexpr std::int64_t kMostOperationsUnrolled = 256, kLongRow = 384;
// Within a buffer of fewer elements, any position fits in an instruction.
constexpr std::int64_t kLargestLookedUpAhead = 1 << 26;

bool is_long(const Instruction& instruction) { return instruction.op >= LaneOp::exp; }

bool is_plain(const Loop& loop) {
  const auto is_product = [](const Sink& sink) { return sink.kind == Sink::Kind::log_product; };
  return std::ranges::none_of(loop.body, is_long) && std::ranges::none_of(loop.sinks, is_product);
}

// At least two, so that a trip of four lanes or more covers whole panels.
int copies_for(const Loop& loop, int lanes) {
  // A very long body has independent work of its own, and more copies only take longer to make.
  constexpr std::int64_t kInstructionsOfFunction = 20;
  const std::int64_t size =
      std::ssize(loop.body) + kInstructionsOfFunction * std::ranges::count_if(loop.body, is_long);
  if (size <= 8 && is_plain(loop)) return 8;
  // Eight lanes come with twice the registers, which a long loop that waits on functions can use.
  const bool gains_by_more = lanes == 8 && !is_plain(loop) && loop.shape.back() >= kLongRow;
  return size >= 550 ? 2 : gains_by_more ? 6 : 4;
}

std::int64_t row_stride(const Affine& affine) {
  return affine.strides.size() > 1 ? affine.strides.end()[-2] : 0;
}

}  // namespace

Walk::Walk(const Loop& loop, Stretch& stretch) : stretch_(stretch), turns_(loop.shape) {
  const std::int64_t length = loop.shape.back(), copies = copies_for(loop, stretch.most_lanes);
  lanes_ = length <= 2 ? 2 : length <= 4 ? 4 : stretch.most_lanes;
  points_ = lanes_ * copies;
  turns_.back() = length < 2 * points_ ? 0 : length / points_;
  if (turns_.size() > 1 && turns_.back() == 0) {
    const std::int64_t registers = (length + lanes_ - 1) / lanes_, rows = loop.shape.end()[-2];
    const bool is_small = registers <= 2 && is_plain(loop) &&
                          rows * registers * std::ssize(loop.body) <= kMostOperationsUnrolled;
    rows_ = is_small ? rows : std::clamp<std::int64_t>(copies / registers, 1, rows);
    turns_.end()[-2] = rows_ == rows ? 0 : rows / rows_;
  }
  is_straight_ = std::ranges::max(turns_) == 0;
}

std::vector<Copy> Walk::copies(std::int64_t rows, std::int64_t points) const {
  std::vector<Copy> all;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t first = 0; first < points; first += lanes_)
      all.push_back({row, first, static_cast<int>(std::min<std::int64_t>(lanes_, points - first))});
  }
  return all;
}

Walker Walk::walker(const Reference& reference) const {
  const auto steps = [&](const Affine& affine, std::int64_t by_trip, std::int64_t bytes) {
    Cursors::Steps each = affine.strides;
    each.back() = by_trip;
    if (each.size() > 1) each.end()[-2] *= rows_;
    for (std::size_t axis = 0; axis < each.size(); ++axis)
      each[axis] *= turns_[axis] > 0 ? bytes : 0;
    return each;
  };
  const Program& program = stretch_.program;
  const Origin origin = Origin::of(program.buffers[reference.buffer], reference.position.offset);
  const std::int64_t by_trip = offset_of(reference, 0, points_);
  Walker made{&reference, stretch_.cursors.at(origin, steps(reference.position, by_trip, 8)), {}};
  if (!reference.is_indexed()) return made;
  const Affine& lookup = reference.lookup;
  const Buffer& table = program.buffers[reference.table];
  const Cursors::Steps moves = steps(lookup, points_ * lookup.strides.back(), 4);
  const bool stays = std::ranges::all_of(moves, [](std::int64_t step) { return step == 0; });
  if (stays && table.is_table && program.buffers[reference.buffer].size < kLargestLookedUpAhead) {
    made.entries = reinterpret_cast<const std::int32_t*>(table.data) + lookup.offset;
  } else {
    made.index = stretch_.cursors.at(Origin::of(table, 0), moves) + 4 * lookup.offset;
  }
  return made;
}

std::int64_t Walk::offset_of(const Reference& reference, std::int64_t row, std::int64_t point) {
  const std::int64_t start = row * row_stride(reference.position);
  if (reference.panel == 0) return start + point * reference.position.strides.back();
  return start + point / kPanel * reference.panel + point % kPanel;
}

std::vector<Address> Walk::addresses(const Walker& walker, const Copy& copy) {
  const Reference& reference = *walker.reference;
  std::vector<Address> all;
  all.reserve(copy.count);
  for (std::int64_t point = copy.first; point < copy.first + copy.count; ++point) {
    all.push_back({walker.data + 8 * offset_of(reference, copy.row, point)});
    if (!reference.is_indexed()) continue;
    const Affine& lookup = reference.lookup;
    const std::int64_t entry = copy.row * row_stride(lookup) + point * lookup.strides.back();
    if (walker.entries != nullptr) {
      all.back().at = all.back().at + 8 * std::int64_t{walker.entries[entry]};
    } else {
      all.back().index = walker.index + 4 * entry;
    }
  }
  return all;
}

Value Walk::recall(const Reference& reference, const Copy& copy, int lanes) const {
  if (!is_straight_ || reference.is_indexed() || reference.panel != 0) return kNone;
  const std::int64_t stride = reference.position.strides.back();
  const std::int64_t first = reference.position.offset + offset_of(reference, copy.row, copy.first);
  if (stride == 1 || copy.count == 1)
    return stretch_.recall({reference.buffer, first, copy.count, lanes});
  const Value one = stride == 0 ? stretch_.recall({reference.buffer, first, 1, 2}) : kNone;
  return one != kNone ? stretch_.moves.spread(one, lanes) : kNone;
}

void Walk::remember(const Reference& reference, const Copy& copy, int lanes, Value value) const {
  const bool is_run = copy.count == 1 || reference.position.strides.back() == 1;
  if (!is_straight_ || reference.is_indexed() || !is_run) return stretch_.forget(reference.buffer);
  const std::int64_t first = reference.position.offset + offset_of(reference, copy.row, copy.first);
  stretch_.remember({reference.buffer, first, copy.count, lanes}, value);
}

}  // namespace logjoint::x86
