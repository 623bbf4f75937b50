#include "executor/x86/sinks.hpp"

#include <functional>

#include "math/exp_log.hpp"

namespace logjoint::x86 {
namespace {

Recorded one(Value value) { return Recorded(std::vector{value}); }

Recorded with_neutral_tail(const Recorded& x, int count, bool is_factor) {
  const auto lanes = [&](double first, double rest) {
    return one(Recorder::current().literal(first, count, rest));
  };
  const Recorded zeroed = bits_and(x, lanes(std::bit_cast<double>(~std::uint64_t{0}), 0));
  return is_factor ? bits_or(zeroed, lanes(0, 1)) : zeroed;
}

// In a row, each addition can take in a product; but many would wait too long for each other.
Recorded sum_of(std::span<const Recorded> terms, std::size_t longest_row) {
  if (terms.size() == 1) return terms[0];
  const std::size_t split = terms.size() <= longest_row ? terms.size() - 1 : terms.size() / 2;
  const Recorded first = sum_of(terms.first(split), longest_row);
  return first + sum_of(terms.subspan(split), longest_row);
}

}  // namespace

SinkWriter::SinkWriter(const Loop& loop, const Walk& walk, Stretch& stretch)
    : loop_(loop),
      walk_(walk),
      stretch_(stretch),
      sinks_of_(loop.body.size()),
      pairs_(neighbours_among(loop.sinks, std::mem_fn(&Sink::target),
                              [](const Sink& sink) { return static_cast<int>(sink.kind); })),
      has_waited_(loop.sinks.size()) {
  for (const Sink& sink : loop.sinks) {
    sinks_of_[sink.value].push_back(targets_.size());
    Target target{&sink, walk.walker(sink.target), loop.summed_axes(sink)};
    for (std::size_t axis = loop.shape.size() - target.summed; axis < loop.shape.size(); ++axis)
      target.is_kept |= walk.turns(axis) > 0;
    if (target.is_kept) {
      for (Address& place : target.kept)
        place = {stretch.assembler.take_scratch(8 * std::int64_t{walk.lanes()})};
    }
    targets_.push_back(target);
  }
}

void SinkWriter::start_sums(std::size_t axes) {
  const Recorder recorder(stretch_.assembler, stretch_.operations, walk_.lanes(), 1);
  for (const Target& target : targets_) {
    if (!target.is_kept || target.summed != axes) continue;
    keep(target, 0, Recorded(target.multiplies() ? 1.0 : 0.0));
    if (target.multiplies()) keep(target, 1, Recorded(0.0));
  }
}

void SinkWriter::finish_sums(std::size_t axes) {
  const Recorder recorder(stretch_.assembler, stretch_.operations, walk_.lanes(), 1);
  for (const Target& target : targets_) {
    if (!target.is_kept || target.summed != axes) continue;
    Recorded sums = kept(target, 0);
    if (target.multiplies()) {
      const Recorded logs = log(sums);
      sums = fma(kept(target, 1), kLog2, logs);
    }
    write_total(target, 0, sums.copies[0]);
  }
  finish_trip();
}

void SinkWriter::write(int position, const std::vector<Recorded>& values,
                       std::span<const Copy> copies) {
  for (const std::size_t k : sinks_of_[position]) {
    const Target& target = targets_[k];
    if (const Neighbours pair = pairs_[k]; pair.is_pair()) {
      if (has_waited_[pair.first]) store_pair(pair, values, copies);
      has_waited_[pair.first].flip();
    } else if (target.summed == 0) {
      store_each(target, values[position], copies);
    } else {
      const std::size_t together = copies.size() / (target.summed > 1 ? 1 : copies.back().row + 1);
      for (std::size_t at = 0; at < copies.size(); at += together) {
        add_up(target, std::span(values[position].copies).subspan(at, together),
               copies.subspan(at, together));
      }
    }
  }
}

void SinkWriter::finish_trip() {
  for (const Totals& totals : totals_) store_totals(totals);
  totals_.clear();
}

void SinkWriter::store(Sink::Kind kind, const Walker& target, Value value, const Copy& copy,
                       int lanes) {
  bool adds = kind == Sink::Kind::add;
  if (const Value old = adds ? walk_.recall(*target.reference, copy, lanes) : kNone; old != kNone) {
    value = stretch_.operations.shared(
        {.kind = Kind::add, .lanes = lanes, .in = {old, value, kNone}, .may_fuse = true});
    adds = false;
  }
  stretch_.moves.store(value, Walk::addresses(target, copy), lanes, adds);
  walk_.remember(*target.reference, copy, lanes, adds ? kNone : value);
}

void SinkWriter::store_each(const Target& target, const Recorded& values,
                            std::span<const Copy> copies) {
  Recorder recorder(stretch_.assembler, stretch_.operations, walk_.lanes(), 1);
  recorder.may_fuse = true;
  const auto [kind, value, reference] = *target.sink;
  const std::size_t rows = copies.back().row + 1;
  const bool joins_rows =
      rows > 1 && kind == Sink::Kind::add && !reference.varies_along(loop_.shape.size() - 2);
  const std::size_t places = joins_rows ? copies.size() / rows : copies.size();
  for (std::size_t place = 0; place < places; ++place) {
    std::vector<Recorded> terms;
    for (std::size_t k = place; k < copies.size(); k += places)
      terms.push_back(one(values.copies[k]));
    store(kind, target.walker, sum_of(terms, 2).copies[0], copies[place], walk_.lanes());
  }
}

void SinkWriter::store_pair(Neighbours pair, const std::vector<Recorded>& values,
                            std::span<const Copy> copies) {
  const Target &first = targets_[pair.first], &second = targets_[pair.second];
  const Sink::Kind kind = first.sink->kind;
  for (std::size_t k = 0; k < copies.size(); ++k) {
    const Value a = values[first.sink->value].copies[k], b = values[second.sink->value].copies[k];
    if (copies[k].count < walk_.lanes()) {
      store(kind, first.walker, a, copies[k], walk_.lanes());
      store(kind, second.walker, b, copies[k], walk_.lanes());
    } else {
      stretch_.moves.store_pair(a, b, Walk::addresses(first.walker, copies[k]),
                                kind == Sink::Kind::add);
      stretch_.forget(first.sink->target.buffer);
    }
  }
}

void SinkWriter::add_up(const Target& target, std::span<const Value> values,
                        std::span<const Copy> copies) {
  const bool multiplies = target.multiplies();
  Recorder recorder(stretch_.assembler, stretch_.operations, walk_.lanes(), 1);
  recorder.may_fuse = !multiplies;
  const bool is_single = size_of(loop_.shape) == 1;
  std::vector<Recorded> terms;
  for (std::size_t k = 0; k < copies.size(); ++k) {
    const bool is_whole = copies[k].count == walk_.lanes() || is_single;
    terms.push_back(is_whole ? one(values[k])
                             : with_neutral_tail(one(values[k]), copies[k].count, multiplies));
  }
  if (!multiplies) {
    const Recorded sum = sum_of(terms, 8);
    if (target.is_kept) return keep(target, 0, kept(target, 0) + sum);
    return write_total(target, copies[0].row, sum.copies[0]);
  }
  Recorded product = terms[0];
  for (std::size_t k = 1; k < terms.size(); ++k) product = product * terms[k];
  if (!target.is_kept) return write_total(target, 0, log(product).copies[0]);
  const auto [mantissa, exponent] = split_normal(kept(target, 0) * product);
  keep(target, 0, mantissa);
  keep(target, 1, kept(target, 1) + exponent);
}

void SinkWriter::write_total(const Target& target, std::int64_t row, Value sums) {
  const Sink& sink = *target.sink;
  if (size_of(loop_.shape) == 1) return store(sink.kind, target.walker, sums, {0, 0, 1}, 2);
  const auto place = [](const Target& each, std::int64_t its_row) {
    return each.walker.data + 8 * Walk::offset_of(each.sink->target, its_row, 0);
  };
  const auto before = std::ranges::find_if(totals_, [&](const Totals& each) {
    const Sink& other = *each.first->sink;
    return other.kind == sink.kind && other.target.buffer == sink.target.buffer &&
           !other.target.is_indexed() && !sink.target.is_indexed() &&
           place(*each.first, each.row) + 8 * std::ssize(each.sums) == place(target, row);
  });
  if (before == totals_.end()) return totals_.push_back({&target, row, {sums}});
  before->sums.push_back(sums);
  if (std::ssize(before->sums) < walk_.lanes()) return;
  store_totals(*before);
  totals_.erase(before);
}

void SinkWriter::store_totals(const Totals& totals) {
  const Target& first = *totals.first;
  Reference together = first.sink->target;
  together.position.strides.back() = 1;
  const Copy copy{totals.row, 0, static_cast<int>(totals.sums.size())};
  Walker walker = first.walker;
  walker.reference = &together;
  store(first.sink->kind, walker, stretch_.moves.totals(totals.sums, walk_.lanes()), copy,
        std::max(2, static_cast<int>(std::bit_ceil(totals.sums.size()))));
}

Recorded SinkWriter::kept(const Target& target, int which) {
  return one(stretch_.operations.fresh(
      {.kind = Kind::load, .lanes = walk_.lanes(), .address = target.kept[which]}));
}

void SinkWriter::keep(const Target& target, int which, const Recorded& value) {
  stretch_.operations.fresh({.kind = Kind::store,
                             .lanes = walk_.lanes(),
                             .in = {value.copies[0], kNone, kNone},
                             .address = target.kept[which]});
}

}  // namespace logjoint::x86
