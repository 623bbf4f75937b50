#include "executor/x86/loops.hpp"

#include <functional>
#include <utility>

#include "executor/x86/moves.hpp"
#include "executor/x86/neighbours.hpp"
#include "executor/x86/packs.hpp"
#include "executor/x86/recorded.hpp"
#include "executor/x86/unrolling.hpp"

namespace logjoint::x86 {
namespace {

// Panels this far ahead are fetched while the present ones are worked on.
constexpr std::int64_t kPrefetchBytes = 4096;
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

// At least two, so that a trip of four lanes or more covers whole panels.
int copies_for(const Loop& loop) {
  const auto is_product = [](const Sink& sink) { return sink.kind == Sink::Kind::log_product; };
  const auto is_long = [](const Instruction& each) { return each.op >= LaneOp::exp; };
  const bool is_light = loop.body.size() <= 8 && std::ranges::none_of(loop.body, is_long) &&
                        std::ranges::none_of(loop.sinks, is_product);
  // A very long body has independent work of its own, and more copies only take longer to make.
  constexpr std::int64_t kInstructionsOfFunction = 20;
  const std::int64_t size =
      std::ssize(loop.body) + kInstructionsOfFunction * std::ranges::count_if(loop.body, is_long);
  return is_light ? 8 : size < 550 ? 4 : 2;
}

class LoopWriter {
 public:
  LoopWriter(const Loop& loop, Stretch& stretch)
      : loop_(loop),
        stretch_(stretch),
        operations_(stretch.operations),
        moves_(operations_),
        length_(loop.shape.back()),
        lanes_(length_ <= 2   ? 2
               : length_ <= 4 ? 4
                              : stretch.most_lanes),
        trip_(std::int64_t{lanes_} * copies_for(loop)),
        trips_(length_ < 2 * trip_ ? 0 : length_ / trip_),
        is_straight_(trips_ == 0 && loop.shape.size() == 1),
        sinks_of_(loop.body.size()),
        source_pairs_(neighbours_among(loop.sources, std::identity(), [](auto&) { return 0; })),
        sink_pairs_(neighbours_among(loop.sinks, std::mem_fn(&Sink::target), [](const Sink& sink) {
          return static_cast<int>(sink.kind);
        })) {}

  void write() {
    if (!is_straight_) stretch_.finish();
    for (const Reference& source : loop_.sources) sources_.push_back(walker(source));
    for (std::size_t k = 0; k < loop_.sinks.size(); ++k) {
      const Sink& sink = loop_.sinks[k];
      sinks_of_[sink.value].push_back(k);
      Target target{walker(sink.target), loop_.summed_axes(sink)};
      target.is_kept = target.summed > 1 || (target.summed == 1 && trips_ > 0);
      if (target.is_kept) {
        for (Address& place : target.kept)
          place = {stretch_.assembler.take_scratch(8 * std::int64_t{lanes_})};
      }
      targets_.push_back(target);
    }
    write_axis(0);
    if (!is_straight_) stretch_.finish();
  }

 private:
  struct Walker {
    const Reference* reference;
    Pointer data, index;
  };

  // A sum that outlasts one run of the body is kept in memory; so are a product and its exponent.
  struct Target {
    Walker walker;
    std::size_t summed;
    bool is_kept = false;
    std::array<Address, 2> kept{};
  };

  // Sums for elements that lie side by side wait for each other, to share the work across lanes.
  struct Totals {
    const Sink* sink;
    const Walker* first;
    std::vector<Value> sums;
  };

  static std::int64_t lane_offset(const Reference& reference, std::int64_t lane) {
    if (reference.panel == 0) return lane * reference.position.strides.back();
    return lane / kPanel * reference.panel + lane % kPanel;
  }

  Walker walker(const Reference& reference) {
    const auto steps = [&](const Affine& affine, std::int64_t by_trip, std::int64_t bytes) {
      Cursors::Steps each = affine.strides;
      each.back() = trips_ > 0 ? by_trip : 0;
      for (std::int64_t& step : each) step *= bytes;
      return each;
    };
    const Program& program = stretch_.program;
    const Origin origin = Origin::of(program.buffers[reference.buffer], reference.position.offset);
    Walker made{
        &reference,
        stretch_.cursors.at(origin, steps(reference.position, lane_offset(reference, trip_), 8)),
        {}};
    if (reference.is_indexed()) {
      const Affine& lookup = reference.lookup;
      made.index = stretch_.cursors.at(Origin::of(program.buffers[reference.table], 0),
                                       steps(lookup, trip_ * lookup.strides.back(), 4)) +
                   4 * lookup.offset;
    }
    return made;
  }

  static std::vector<Address> addresses(const Walker& walker, std::int64_t first, int count) {
    const Reference& reference = *walker.reference;
    std::vector<Address> all;
    for (std::int64_t lane = first; lane < first + count; ++lane) {
      all.push_back({walker.data + 8 * lane_offset(reference, lane)});
      if (reference.is_indexed())
        all.back().index = walker.index + 4 * lane * reference.lookup.strides.back();
    }
    return all;
  }

  void write_axis(std::size_t axis) {
    const std::size_t inside = loop_.shape.size() - axis;
    for_kept(inside, [&](const Sink& sink, const Target& target) {
      keep(target, 0, Recorded(sink.kind == Sink::Kind::log_product ? 1.0 : 0.0));
      if (sink.kind == Sink::Kind::log_product) keep(target, 1, Recorded(0.0));
    });
    if (inside > 1) {
      const Operand counter = memory(kSlots, stretch_.assembler.take_scratch(8).displacement);
      const std::int64_t inner_turns = inside > 2 ? loop_.shape[axis + 1] : trips_;
      write_turns(counter, axis, loop_.shape[axis], inner_turns, [&] { write_axis(axis + 1); });
    } else {
      if (trips_ > 0) write_turns(gpr(kTrips), axis, trips_, 0, [&] { write_body(trip_); });
      if (const std::int64_t rest = length_ - trips_ * trip_; rest > 0) write_body(rest);
    }
    for_kept(inside, [&](const Sink& sink, const Target& target) {
      Recorded sums = kept(target, 0);
      if (sink.kind == Sink::Kind::log_product) {
        const Recorded logs = log(sums);
        sums = fma(kept(target, 1), kLog2, logs);
      }
      write_total(sink, target, sums);
    });
    store_totals();
  }

  template <class Visit>
  void for_kept(std::size_t summed, Visit visit) {
    const Recorder recorder(stretch_.assembler, operations_, lanes_, 1);
    for (std::size_t k = 0; k < targets_.size(); ++k) {
      if (targets_[k].is_kept && targets_[k].summed == summed) visit(loop_.sinks[k], targets_[k]);
    }
  }

  template <class Body>
  void write_turns(Operand counter, std::size_t axis, std::int64_t turns, std::int64_t inner_turns,
                   Body body) {
    operations_.emit(stretch_.assembler);
    stretch_.assembler.repeat(counter, turns, [&] {
      body();
      operations_.emit(stretch_.assembler);
      stretch_.cursors.advance(axis, inner_turns);
    });
  }

  // The body for `points` consecutive points.
  void write_body(std::int64_t points) {
    const int copies = static_cast<int>((points + lanes_ - 1) / lanes_);
    const Recorder recorder(stretch_.assembler, operations_, lanes_, copies);
    points_ = points;
    std::vector<Recorded> values(loop_.body.size());
    std::vector<bool> has_waited(loop_.sinks.size());
    for (const Pack& pack : packs_of(loop_, stretch_.may_pack)) {
      const auto& [kind, op, operands, literal] = loop_.body[pack[0]];
      if (kind == Instruction::Kind::literal) {
        values[pack[0]] = literal;
      } else if (kind == Instruction::Kind::load) {
        values[pack[0]] = load(operands[0], copies);
      } else if (pack.size() > 1) {
        write_pack(pack, op, values);
      } else {
        const auto operand = [&](int k) -> const Recorded& {
          return values[operands[k < arity_of(op) ? k : 0]];
        };
        values[pack[0]] = record_op(op, operand(0), operand(1), operand(2));
      }
      for (const int i : pack) {
        for (const std::size_t k : sinks_of_[i]) {
          const Neighbours pair = sink_pairs_[k];
          if (!pair.is_pair()) write_sink(loop_.sinks[k], targets_[k], values[i]);
          // The later of the two stores both.
          else if (has_waited[pair.first])
            store_pair(pair, values);
          has_waited[pair.first] = true;
        }
      }
    }
    store_totals();
  }

  void write_pack(const Pack& pack, LaneOp op, std::vector<Recorded>& values) {
    const int lanes = pack.size() > 2 ? 4 : 2;
    const Recorder recorder(stretch_.assembler, operations_, lanes, 1);
    std::vector<Value> scalars;
    for (const int i : pack) scalars.push_back(values[loop_.body[i].operands[0]].copies[0]);
    const Recorded operand(std::vector{moves_.join(scalars, lanes)});
    const Value results = record_op(op, operand, operand, operand).copies[0];
    for (int lane = 0; lane < std::ssize(pack); ++lane)
      values[pack[lane]] = Recorded(std::vector{moves_.lane(results, lane)});
  }

  int count_in(std::int64_t copy) const {
    return static_cast<int>(std::min<std::int64_t>(lanes_, points_ - copy * lanes_));
  }

  Recorded load(std::size_t k, int copies) {
    const Walker& source = sources_[k];
    const Reference& reference = *source.reference;
    Recorded loaded;
    for (std::int64_t copy = 0; copy < copies; ++copy) {
      if (const Neighbours pair = source_pairs_[k]; pair.is_pair() && count_in(copy) == lanes_) {
        const auto firsts = addresses(sources_[pair.first], copy * lanes_, lanes_);
        loaded.copies.push_back(moves_.load_one_of_pair(firsts, k == pair.second));
        continue;
      }
      const Value known = recall(reference, copy * lanes_, count_in(copy), lanes_);
      const auto from = addresses(source, copy * lanes_, count_in(copy));
      loaded.copies.push_back(known != kNone ? known : moves_.load(from, lanes_));
      if (is_prefetched(reference) && copy * lanes_ % kPanel == 0) {
        const std::int64_t ahead = std::max(kPrefetchBytes, 8 * lane_offset(reference, trip_));
        operations_.fresh(
            {.kind = Kind::prefetch, .lanes = 2, .address = Address{from[0].at + ahead}});
      }
    }
    return loaded;
  }

  // A wide matrix that the last cache holds would only push its present panels out of the first.
  bool is_prefetched(const Reference& reference) const {
    const Buffer& buffer = stretch_.program.buffers[reference.buffer];
    const bool is_wide = 8 * lane_offset(reference, trip_) > 2 * kPrefetchBytes;
    if (is_wide && buffer.kind == Buffer::Kind::constant && buffer.size < kLargestInCache)
      return false;
    return trips_ * trip_ * reference.panel >= kLeastSizeToPrefetch * kPanel;
  }

  Value recall(const Reference& reference, std::int64_t first, int count, int lanes) {
    const std::int64_t stride = reference.position.strides.back();
    if (!is_straight_ || reference.is_indexed() || reference.panel != 0 ||
        (stride != 0 && stride != 1))
      return kNone;
    const auto& stored = stretch_.stored[reference.buffer];
    const auto found = stored.find(reference.position.offset + first * stride);
    if (found == stored.end()) return kNone;
    const auto [value, stored_count, stored_lanes] = found->second;
    if (stride == 0 && count > 1) return moves_.spread(value, lanes);
    if (stored_count >= count && stored_lanes >= lanes) return value;
    // One wide load of several narrow stores would have to wait for them all to reach the cache.
    std::vector<Value> scalars;
    for (auto each = found;
         each != stored.end() && each->first == found->first + std::ssize(scalars); ++each) {
      scalars.push_back(each->second.value);
      if (std::ssize(scalars) == count) return moves_.join(scalars, lanes);
    }
    return kNone;
  }

  void store(const Sink& sink, const Walker& target, Value value, std::int64_t first, int count,
             int lanes) {
    const Reference& reference = sink.target;
    bool adds = sink.kind == Sink::Kind::add;
    if (const Value old = adds ? recall(reference, first, count, lanes) : kNone; old != kNone) {
      value = operations_.shared(
          {.kind = Kind::add, .lanes = lanes, .in = {old, value, kNone}, .may_fuse = true});
      adds = false;
    }
    moves_.store(value, addresses(target, first, count), lanes, adds);
    auto& stored = stretch_.stored[reference.buffer];
    if (reference.is_indexed() || (count > 1 && reference.position.strides.back() != 1) ||
        !is_straight_) {
      stored.clear();
      return;
    }
    const std::int64_t start = reference.position.offset + lane_offset(reference, first);
    auto overlapping = stored.lower_bound(start - 7);
    while (overlapping != stored.end() && overlapping->first < start + count) {
      const bool overlaps = overlapping->first + overlapping->second.count > start;
      overlapping = overlaps ? stored.erase(overlapping) : std::next(overlapping);
    }
    if (!adds) stored[start] = {value, count, lanes};
  }

  void store_pair(Neighbours pair, const std::vector<Recorded>& values) {
    const Sink &first = loop_.sinks[pair.first], &second = loop_.sinks[pair.second];
    const auto &firsts = values[first.value].copies, &seconds = values[second.value].copies;
    for (std::int64_t copy = 0; copy < std::ssize(firsts); ++copy) {
      const Walker& target = targets_[pair.first].walker;
      if (const int count = count_in(copy); count < lanes_) {
        store(first, target, firsts[copy], copy * lanes_, count, lanes_);
        store(second, targets_[pair.second].walker, seconds[copy], copy * lanes_, count, lanes_);
      } else {
        moves_.store_pair(firsts[copy], seconds[copy], addresses(target, copy * lanes_, lanes_),
                          first.kind == Sink::Kind::add);
        stretch_.stored.erase(first.target.buffer);
      }
    }
  }

  void write_sink(const Sink& sink, const Target& target, const Recorded& values) {
    const std::int64_t copies = std::ssize(values.copies);
    if (target.summed == 0) {
      for (std::int64_t copy = 0; copy < copies; ++copy) {
        store(sink, target.walker, values.copies[copy], copy * lanes_, count_in(copy), lanes_);
      }
      return;
    }
    const bool multiplies = sink.kind == Sink::Kind::log_product;
    Recorder recorder(stretch_.assembler, operations_, lanes_, 1);
    recorder.may_fuse = !multiplies;
    Recorded joined;
    for (std::int64_t copy = 0; copy < copies; ++copy) {
      Recorded next(std::vector{values.copies[copy]});
      if (count_in(copy) < lanes_ && (length_ > 1 || target.is_kept))
        next = with_neutral_tail(next, count_in(copy), multiplies);
      joined = copy == 0 ? next : multiplies ? joined * next : joined + next;
    }
    if (!target.is_kept) return write_total(sink, target, multiplies ? log(joined) : joined);
    if (!multiplies) return keep(target, 0, kept(target, 0) + joined);
    const auto [mantissa, exponent] = split_normal(kept(target, 0) * joined);
    keep(target, 0, mantissa);
    keep(target, 1, kept(target, 1) + exponent);
  }

  static Recorded with_neutral_tail(const Recorded& x, int count, bool is_factor) {
    const auto lanes = [&](double first, double rest) {
      return Recorded(std::vector{Recorder::current().literal(first, count, rest)});
    };
    const Recorded zeroed = bits_and(x, lanes(std::bit_cast<double>(~std::uint64_t{0}), 0));
    return is_factor ? bits_or(zeroed, lanes(0, 1)) : zeroed;
  }

  void write_total(const Sink& sink, const Target& target, const Recorded& sums) {
    if (length_ == 1 && !target.is_kept) return store(sink, target.walker, sums.copies[0], 0, 1, 2);
    const auto row = std::ranges::find_if(totals_, [&](const Totals& each) {
      const Pointer next = each.first->data + 8 * std::ssize(each.sums);
      return !sink.target.is_indexed() && !each.sink->target.is_indexed() &&
             each.sink->kind == sink.kind && each.sink->target.buffer == sink.target.buffer &&
             target.walker.data == next;
    });
    if (row == totals_.end()) return totals_.push_back({&sink, &target.walker, {sums.copies[0]}});
    row->sums.push_back(sums.copies[0]);
    if (std::ssize(row->sums) < lanes_) return;
    store_totals(*row);
    totals_.erase(row);
  }

  void store_totals(const Totals& row) {
    const int count = static_cast<int>(row.sums.size());
    const int lanes = std::max(2, static_cast<int>(std::bit_ceil(row.sums.size())));
    Sink together = *row.sink;
    together.target.position.strides.back() = count > 1 ? 1 : 0;
    store(together, {&together.target, row.first->data, row.first->index},
          moves_.totals(row.sums, lanes_), 0, count, lanes);
  }

  void store_totals() {
    for (const Totals& row : totals_) store_totals(row);
    totals_.clear();
  }

  Recorded kept(const Target& target, int which) {
    return Recorded(std::vector{
        operations_.fresh({.kind = Kind::load, .lanes = lanes_, .address = target.kept[which]})});
  }

  void keep(const Target& target, int which, const Recorded& value) {
    operations_.fresh({.kind = Kind::store,
                       .lanes = lanes_,
                       .in = {value.copies[0], kNone, kNone},
                       .address = target.kept[which]});
  }

  const Loop& loop_;
  Stretch& stretch_;
  Operations& operations_;
  Moves moves_;
  const std::int64_t length_;
  const int lanes_;
  const std::int64_t trip_, trips_;  // the points in one turn of the innermost loop, and its turns
  const bool is_straight_;
  std::vector<std::vector<std::size_t>> sinks_of_;
  std::vector<Neighbours> source_pairs_, sink_pairs_;
  std::vector<Walker> sources_;
  std::vector<Target> targets_;
  std::vector<Totals> totals_;
  std::int64_t points_ = 0;
};

}  // namespace

void Stretch::add(const Loop& loop) {
  const std::optional<Loop> straight = unrolled(loop, most_lanes);
  LoopWriter(straight ? *straight : loop, *this).write();
}

}  // namespace logjoint::x86
