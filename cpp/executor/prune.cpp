// Drops the work that a program's first output does not need, as a value alone needs no gradient.
#include <algorithm>
#include <utility>

#include "executor/callees.hpp"
#include "executor/program.hpp"

namespace logjoint {
namespace {

using Needed = std::vector<bool>;

bool keep(Loop& loop, Needed& needed) {
  std::erase_if(loop.sinks, [&](const Sink& sink) { return !needed[sink.target.buffer]; });
  std::vector<bool> used(loop.body.size());
  for (const Sink& sink : loop.sinks) used[sink.value] = true;
  for (std::size_t i = loop.body.size(); i-- > 0;) {
    const Instruction& instruction = loop.body[i];
    if (!used[i] || instruction.kind != Instruction::Kind::compute) continue;
    for (int k = 0; k < arity_of(instruction.op); ++k) used[instruction.operands[k]] = true;
  }
  std::vector<Instruction> body;
  std::vector<int> renumbered(loop.body.size());
  for (std::size_t i = 0; i < loop.body.size(); ++i) {
    if (!used[i]) continue;
    Instruction instruction = loop.body[i];
    auto& operands = instruction.operands;
    if (instruction.kind == Instruction::Kind::load) {
      needed[loop.sources[operands[0]].buffer] = true;
    } else if (instruction.kind == Instruction::Kind::compute) {
      for (int k = 0; k < arity_of(instruction.op); ++k) operands[k] = renumbered[operands[k]];
    }
    renumbered[i] = static_cast<int>(body.size());
    body.push_back(instruction);
  }
  for (Sink& sink : loop.sinks) sink.value = renumbered[sink.value];
  loop.body = std::move(body);
  return !loop.sinks.empty();
}

bool keep(Call& call, Needed& needed) {
  if (std::ranges::none_of(call.outputs, [&](const Block& out) { return needed[out.buffer]; })) {
    return false;
  }
  drop_unneeded_outputs(call, needed);
  for (const Block& block : call.inputs) needed[block.buffer] = true;
  return true;
}

std::vector<Step> prune(std::vector<Step> steps, Needed& needed);

bool keep(Repeat& repeat, Needed& needed) {
  const auto share = [&](bool outwards) {
    for (const Window& window : repeat.windows) {
      const auto [from, to] =
          outwards ? std::pair(window.buffer, window.base) : std::pair(window.base, window.buffer);
      if (needed[from]) needed[to] = true;
    }
  };
  // A turn may read what the one before wrote, so look again until nothing more is needed.
  for (Needed before; before != needed;) {
    before = needed;
    share(false);
    prune(repeat.body, needed);
    share(true);
  }
  repeat.body = prune(std::move(repeat.body), needed);
  return !repeat.body.empty();
}

std::vector<Step> prune(std::vector<Step> steps, Needed& needed) {
  std::vector<Step> kept;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (std::visit([&](auto& each) { return keep(each, needed); }, step->action)) {
      kept.push_back(std::move(*step));
    }
  }
  std::ranges::reverse(kept);
  return kept;
}

}  // namespace

Program first_output_only(const Program& program) {
  Program pruned = program;
  Needed needed(program.buffers.size());
  bool is_first = true;
  for (std::size_t i = 0; i < needed.size(); ++i) {
    Buffer& buffer = pruned.buffers[i];
    if (buffer.kind != Buffer::Kind::output) continue;
    needed[i] = is_first;
    if (!std::exchange(is_first, false)) buffer.kind = Buffer::Kind::workspace;
  }
  pruned.steps = prune(std::move(pruned.steps), needed);
  return pruned;
}

}  // namespace logjoint
