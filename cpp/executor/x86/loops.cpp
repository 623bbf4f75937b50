#include "executor/x86/loops.hpp"

#include <functional>
#include <utility>

#include "executor/x86/scalars.hpp"
#include "executor/x86/sinks.hpp"

namespace logjoint::x86 {
namespace {

// Panels and long columns this far ahead are fetched while the present ones are worked on.
constexpr std::int64_t kPrefetchBytes = 16384;
constexpr std::int64_t kLeastSizeToPrefetch = 1 << 15, kLargestInCache = 1 << 20;

Recorded record_op(LaneOp op, const Recorded& a, const Recorded& b, const Recorded& c) {
  using Function = Recorded (*)(const Recorded&, const Recorded&, const Recorded&);
  static constexpr auto kFunctions = []<std::size_t... kOp>(std::index_sequence<kOp...>) {
    return std::array<Function, sizeof...(kOp)>{compute<static_cast<LaneOp>(kOp), Recorded>...};
  }(std::make_index_sequence<kLaneOps.size()>{});
  // Inside a function, every rounding is part of the design.
  Recorder::current().may_fuse =
      op == LaneOp::add || op == LaneOp::sub || op == LaneOp::mul || op == LaneOp::square;
  Recorded result = kFunctions[static_cast<int>(op)](a, b, c);
  Recorder::current().may_fuse = false;
  return result;
}

class LoopWriter {
 public:
  LoopWriter(const Loop& loop, const Walk& walk, Stretch& stretch)
      : loop_(loop),
        walk_(walk),
        stretch_(stretch),
        sources_(walkers_of_sources()),
        source_pairs_(neighbours_among(loop.sources, std::identity(), [](auto&) { return 0; })),
        sinks_(loop, walk, stretch) {}

  // `rows` are those of a trip, once the axis before the last has been entered.
  void write_axis(std::size_t axis, std::int64_t rows = 1) {
    const std::size_t inside = loop_.shape.size() - axis;
    const std::int64_t each = inside == 1   ? walk_.points_in_trip()
                              : inside == 2 ? walk_.rows_in_trip()
                                            : 1;
    const auto write_part = [&](std::int64_t count) {
      inside == 1 ? write_trip(walk_.copies(rows, count)) : write_axis(axis + 1, count);
    };
    sinks_.start_sums(inside);
    if (walk_.turns(axis) > 0) write_turns(axis, [&] { write_part(each); });
    if (const std::int64_t rest = loop_.shape[axis] - walk_.turns(axis) * each; rest > 0)
      write_part(rest);
    sinks_.finish_sums(inside);
  }

 private:
  std::vector<Walker> walkers_of_sources() const {
    std::vector<Walker> walkers;
    walkers.reserve(loop_.sources.size());
    for (const Reference& source : loop_.sources) walkers.push_back(walk_.walker(source));
    return walkers;
  }

  template <class Body>
  void write_turns(std::size_t axis, Body body) {
    Assembler& assembler = stretch_.assembler;
    const bool is_last = axis + 1 == loop_.shape.size();
    const Operand counter =
        is_last ? gpr(kTrips) : memory(kSlots, assembler.take_scratch(8).displacement);
    stretch_.operations.emit(assembler);
    assembler.repeat(counter, walk_.turns(axis), [&] {
      body();
      stretch_.operations.emit(assembler);
      stretch_.cursors.advance(axis, is_last ? 0 : walk_.turns(axis + 1));
    });
  }

  void write_trip(const std::vector<Copy>& copies) {
    const Recorder recorder(stretch_.assembler, stretch_.operations, walk_.lanes(),
                            static_cast<int>(copies.size()));
    std::vector<Recorded> values(loop_.body.size());
    for (const Pack& pack : packs_of(loop_, stretch_.may_pack)) {
      const auto& [kind, op, operands, literal] = loop_.body[pack[0]];
      if (kind == Instruction::Kind::literal) {
        values[pack[0]] = literal;
      } else if (kind == Instruction::Kind::load) {
        for (const Copy& copy : copies) values[pack[0]].copies.push_back(load(operands[0], copy));
      } else if (pack.size() > 1) {
        write_pack(pack, op, values);
      } else {
        const auto operand = [&](int k) -> const Recorded& {
          return values[operands[k < arity_of(op) ? k : 0]];
        };
        values[pack[0]] = record_op(op, operand(0), operand(1), operand(2));
      }
      for (const int position : pack) sinks_.write(position, values, copies);
    }
    sinks_.finish_trip();
  }

  void write_pack(const Pack& pack, LaneOp op, std::vector<Recorded>& values) {
    const int lanes = pack.size() > 2 ? 4 : 2;
    const Recorder recorder(stretch_.assembler, stretch_.operations, lanes, 1);
    std::vector<Value> scalars;
    for (const int i : pack) scalars.push_back(values[loop_.body[i].operands[0]].copies[0]);
    const Recorded operand(std::vector{stretch_.moves.join(scalars, lanes)});
    const Value results = record_op(op, operand, operand, operand).copies[0];
    for (int lane = 0; lane < std::ssize(pack); ++lane)
      values[pack[lane]] = Recorded(std::vector{stretch_.moves.lane(results, lanes, lane)});
  }

  Value load(std::size_t k, const Copy& copy) {
    const Reference& reference = *sources_[k].reference;
    if (const Neighbours pair = source_pairs_[k]; pair.is_pair() && copy.count == walk_.lanes()) {
      const auto firsts = Walk::addresses(sources_[pair.first], copy);
      return stretch_.moves.load_one_of_pair(firsts, k == pair.second);
    }
    if (const Value known = walk_.recall(reference, copy, walk_.lanes()); known != kNone)
      return known;
    const auto from = Walk::addresses(sources_[k], copy);
    const Value loaded = stretch_.moves.load(from, walk_.lanes());
    if (is_prefetched(reference) && copy.first % kPanel == 0) {
      const std::int64_t ahead = std::max(kPrefetchBytes, bytes_in_trip(reference));
      stretch_.operations.fresh(
          {.kind = Kind::prefetch, .lanes = 2, .address = Address{from[0].at + ahead}});
    }
    return loaded;
  }

  std::int64_t bytes_in_trip(const Reference& reference) const {
    return 8 * Walk::offset_of(reference, 0, walk_.points_in_trip());
  }

  // A wide matrix that the last cache holds would only push its present panels out of the first.
  bool is_prefetched(const Reference& reference) const {
    const Buffer& buffer = stretch_.program.buffers[reference.buffer];
    const bool is_wide = bytes_in_trip(reference) > kPrefetchBytes / 2;
    if (is_wide && buffer.kind == Buffer::Kind::constant && buffer.size < kLargestInCache)
      return false;
    const std::int64_t points = size_of(loop_.shape);
    if (reference.panel != 0) return points * reference.panel >= kLeastSizeToPrefetch * kPanel;
    const auto& strides = reference.position.strides;
    const bool is_stream = !reference.is_indexed() && strides.back() == 1 &&
                           std::ranges::find(strides, 0) == strides.end();
    return is_stream && points >= kLeastSizeToPrefetch;
  }

  const Loop& loop_;
  const Walk& walk_;
  Stretch& stretch_;
  std::vector<Walker> sources_;
  std::vector<Neighbours> source_pairs_;
  SinkWriter sinks_;
};

}  // namespace

void write_loop(const Loop& loop, Stretch& stretch) {
  const std::optional<Loop> scalars = as_scalars(loop, stretch);
  const Loop& chosen = scalars ? *scalars : loop;
  const Walk walk(chosen, stretch);
  if (!walk.is_straight()) stretch.finish();
  LoopWriter(chosen, walk, stretch).write_axis(0);
  if (!walk.is_straight()) stretch.finish();
}

}  // namespace logjoint::x86
