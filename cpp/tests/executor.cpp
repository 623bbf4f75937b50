#include <cmath>
#include <thread>

#include "executor/executable.hpp"
#include "tests/check.hpp"

namespace logjoint {
namespace {

using Kind = Buffer::Kind;

// out[turn] = sum(exp(x[turn, :])), for x of shape (turns, length)
Program sums_of_exponentials(std::int64_t turns, std::int64_t length, bool is_parallel) {
  Loop loop{{length},
            {{.buffer = 2, .position = {0, {1}}, .lookup = {}}},
            {{.kind = Instruction::Kind::load}, {Instruction::Kind::compute, LaneOp::exp, {0}}},
            {{Sink::Kind::store, 1, {.buffer = 3, .position = {0, {0}}, .lookup = {}}}}};
  return {{{Kind::input, turns * length},
           {Kind::output, turns},
           {Kind::window, length},
           {Kind::window, 1}},
          {{Repeat{turns,
                   {{2, 0, 0, length}, {3, 1, 0, 1}},
                   {{std::move(loop)}},
                   is_parallel ? Repeat::Order::parallel : Repeat::Order::in_turn}}},
          nullptr};
}

void check_sums(const Executable& program, std::int64_t turns, std::int64_t length) {
  std::vector<double> x(turns * length), sums(turns);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = std::sin(static_cast<double>(i));
  const std::array arrays{x.data(), sums.data()};
  CHECK(program.run(std::span(arrays), nullptr));
  for (std::int64_t turn = 0; turn < turns; ++turn) {
    double expected = 0;
    for (std::int64_t i = 0; i < length; ++i) expected += std::exp(x[turn * length + i]);
    CHECK_NEAR(sums[turn], expected, 1e-13);
  }
}

bool is_refused(const Program& program) {
  try {
    validate(program);
    return false;
  } catch (const std::invalid_argument&) {
    return true;
  }
}

TEST(loops_run_at_lengths_around_a_lane_and_a_tile) {
  for (const std::int64_t length : {1, 2, 3, 7, 8, 9, 255, 256, 257, 1000}) {
    check_sums(Executable(sums_of_exponentials(3, length, false), nullptr), 3, length);
  }
}

TEST(threads_share_a_program_and_its_turns) {
  const Executable program(sums_of_exponentials(16, 3000, true), nullptr);
  std::atomic<int> passed = 0;
  for (const int count : {1, 4}) {
    std::vector<std::jthread> callers;
    callers.reserve(count);
    for (int caller = 0; caller < count; ++caller) {
      callers.emplace_back([&] {
        for (int round = 0; round < 10; ++round) check_sums(program, 16, 3000);
        ++passed;
      });
    }
  }
  CHECK(passed == 5);
}

TEST(an_access_beyond_a_buffer_is_refused) {
  const Program valid = sums_of_exponentials(3, 10, false);
  const auto repeat_of = [](Program& program) {
    return &std::get<Repeat>(program.steps[0].action);
  };
  CHECK(!is_refused(valid));
  Program more_turns = valid;
  ++repeat_of(more_turns)->turns;
  CHECK(is_refused(more_turns));
  Program longer_loop = valid;
  ++std::get<Loop>(repeat_of(longer_loop)->body[0].action).shape[0];
  CHECK(is_refused(longer_loop));
  Program writes_input = valid;
  repeat_of(writes_input)->windows[1].base = 0;
  CHECK(is_refused(writes_input));
}

}  // namespace
}  // namespace logjoint
