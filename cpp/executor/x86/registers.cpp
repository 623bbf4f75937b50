// Gives registers to a run of operations. The value that is needed last is the one to go.
#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "executor/x86/operations.hpp"

namespace logjoint::x86 {
namespace {

// Only instructions on 8 lanes are encoded so that they can name the second sixteen.
constexpr int kLowRegisters = 16, kRegisters = 32;
constexpr int kNever = std::numeric_limits<int>::max();
constexpr int kMaskRegister = 1;
// A value in memory gets a register if it is used again this soon and one is to spare that long.
constexpr int kSoon = 4, kSpareFor = 24;

std::vector<int> count_uses(const std::vector<Operation>& all) {
  std::vector<int> uses(all.size());
  for (std::size_t i = all.size(); i-- > 0;) {
    if (has_effect(all[i].kind)) uses[i] = 1;
    if (uses[i] == 0) continue;
    for (const Value operand : all[i].in) {
      if (operand != kNone) ++uses[operand];
    }
  }
  return uses;
}

void fuse_products(std::vector<Operation>& all) {
  const std::vector<int> uses = count_uses(all);
  for (Operation& sum : all) {
    if (!sum.may_fuse || (sum.kind != Kind::add && sum.kind != Kind::sub)) continue;
    for (const int side : {1, 0}) {
      const Operation& product = all[sum.in[side]];
      if (product.kind != Kind::mul || !product.may_fuse || uses[sum.in[side]] != 1 ||
          product.lanes != sum.lanes) {
        continue;
      }
      sum.kind = sum.kind == Kind::add ? Kind::fma : side == 0 ? Kind::fms : Kind::fnma;
      sum.in = {product.in[0], product.in[1], sum.in[1 - side]};
      break;
    }
  }
}

// In a burst they wait for each other, and memory then idles for the rest of the trip.
void spread_prefetches(std::vector<Value>& order, const std::vector<Operation>& all) {
  std::vector<Value> work, prefetches;
  for (const Value i : order) (all[i].kind == Kind::prefetch ? prefetches : work).push_back(i);
  order.clear();
  std::size_t issued = 0;
  for (std::size_t done = 0; done < work.size(); ++done) {
    while (issued * work.size() < (done + 1) * prefetches.size())
      order.push_back(prefetches[issued++]);
    order.push_back(work[done]);
  }
}

class Allocator {
 public:
  Allocator(const std::vector<Operation>& all, Assembler& assembler)
      : all_(all), assembler_(assembler), states_(all.size()) {
    holders_.fill(kNone);
    const std::vector<int> uses = count_uses(all);
    for (Value i = 0; i < std::ssize(all); ++i) {
      if (uses[i] == 0) continue;
      if (only_loads(all[i].kind) && all[i].address) {
        states_[i].home = all[i].address;
        states_[i].reload = all[i].kind;
      } else {
        order_.push_back(i);
      }
    }
    spread_prefetches(order_, all);
    later_uses_.reserve(3 * order_.size());
    for (int time = static_cast<int>(order_.size()); time-- > 0;) {
      const Operation& operation = all[order_[time]];
      for (const Value operand : operation.in) {
        if (operand == kNone) continue;
        later_uses_.push_back(std::exchange(states_[operand].next_use, time));
        states_[operand].stays_low |= operation.lanes < 8;
        // A fused result starts as a copy of an operand, which may be narrower.
        states_[order_[time]].stays_low |= is_fused(operation.kind) && lanes_of(operand) < 8;
      }
    }
  }

  void run() {
    for (const Value value : order_) {
      locked_ = 0;
      for (const Value operand : all_[value].in | std::views::reverse) {
        if (operand == kNone) continue;
        states_[operand].next_use = later_uses_.back();
        later_uses_.pop_back();
        if (states_[operand].reg >= 0) locked_ |= 1U << states_[operand].reg;
      }
      if (is_fused(all_[value].kind)) {
        emit_fused(value);
      } else {
        emit_plain(value);
      }
      ++now_;
    }
  }

 private:
  struct State {
    int next_use = kNever, reg = -1;
    std::optional<Address> home;
    Kind reload = Kind::load;
    bool is_spilled = false, stays_low = false;
  };

  int next_use(Value value) const { return value == kNone ? kNever : states_[value].next_use; }

  int base_of(const Pointer& pointer) {
    if (pointer.base >= 0) return pointer.base;
    if (in_temporary_ != pointer.kept_at)
      assembler_.load(kTemporary, memory(kSlots, pointer.kept_at));
    in_temporary_ = pointer.kept_at;
    return kTemporary;
  }

  Operand operand_at(const Address& address) {
    if (address.index && address.index != in_index_) {
      assembler_.emit("MOV_R32_RM32", {Operand::Kind::gpr32, kIndex},
                      memory(base_of(*address.index), address.index->displacement));
      in_index_ = address.index;
    }
    return memory(base_of(address.at), address.at.displacement, address.index ? kIndex : -1);
  }

  void emit(Kind kind, int lanes, Operand first, Operand second) {
    assembler_.emit({form_of(kind, lanes), lanes, {first, second}});
  }

  int registers_for(Value value) const {
    return lanes_of(value) < 8 || states_[value].stays_low ? kLowRegisters : kRegisters;
  }

  // The unlocked register that costs least to take. One that needs a store counts as less far.
  int cheapest_register(Value value) const {
    int best = -1;
    double best_distance = -1;
    for (int reg = registers_for(value); reg-- > 0;) {
      if ((locked_ >> reg & 1U) != 0) continue;
      if (holders_[reg] == kNone) return reg;
      const double distance =
          (next_use(holders_[reg]) - now_) * (states_[holders_[reg]].home ? 3.0 : 1.0);
      if (distance > best_distance) std::tie(best, best_distance) = std::pair(reg, distance);
    }
    return best;
  }

  int take_register(Value value) {
    const int reg = cheapest_register(value);
    if (const Value old = holders_[reg]; old != kNone) {
      State& state = states_[old];
      if (!state.home) {
        const int lanes = lanes_of(old);
        auto& spare = spare_homes_[lanes];
        state.home = spare.empty() ? Address{assembler_.take_scratch(8 * std::int64_t{lanes})}
                                   : spare.back();
        if (!spare.empty()) spare.pop_back();
        state.is_spilled = true;
        emit(Kind::store, lanes, operand_at(*state.home), vector(reg, lanes));
      }
      state.reg = -1;
    }
    holders_[reg] = kNone;
    locked_ |= 1U << reg;
    return reg;
  }

  int lanes_of(Value value) const {
    return all_[value].kind == Kind::extract ? all_[value].lanes / 2 : all_[value].lanes;
  }

  void hold(Value value, int reg) {
    holders_[reg] = value;
    states_[value].reg = reg;
  }

  void fill(int reg, Value value) {
    const State& state = states_[value];
    const int lanes = lanes_of(value);
    if (state.reg >= 0) {
      emit(Kind::copy, lanes, vector(reg, lanes), vector(state.reg, lanes));
    } else {
      emit(state.reload, lanes, vector(reg, lanes), operand_at(*state.home));
    }
  }

  int in_register(Value value) {
    if (states_[value].reg < 0) {
      const int reg = take_register(value);
      fill(reg, value);
      hold(value, reg);
    }
    return states_[value].reg;
  }

  // Whether an instruction on this many lanes should read the value straight from memory.
  bool reads_memory(Value value, int lanes) const {
    const State& state = states_[value];
    if (state.reg >= 0 || state.reload != Kind::load || lanes_of(value) < lanes) return false;
    if (next_use(value) > now_ + kSoon) return true;
    const Value rival = holders_[cheapest_register(value)];
    return rival != kNone && (!states_[rival].home || next_use(rival) < now_ + kSpareFor);
  }

  void release_dead(const Operation& operation) {
    for (const Value operand : operation.in) {
      if (operand == kNone || next_use(operand) != kNever) continue;
      State& state = states_[operand];
      if (state.reg >= 0) {
        holders_[state.reg] = kNone;
        locked_ &= ~(1U << state.reg);
        state.reg = -1;
      }
      if (std::exchange(state.is_spilled, false)) freed_.push_back(operand);
    }
  }

  // A home that was read by the instruction just emitted may now serve another value.
  void recycle_homes() {
    for (const Value value : freed_) spare_homes_[lanes_of(value)].push_back(*states_[value].home);
    freed_.clear();
  }

  void emit_plain(Value value) {
    Operation operation = all_[value];
    auto& in = operation.in;
    const Kind kind = operation.kind;
    const int lanes = operation.lanes;
    const bool uses_mask = lanes == 8 && (kind == Kind::compare || kind == Kind::blend);
    if (uses_mask) in[2] = kNone;
    if (commutes(kind) && reads_memory(in[0], lanes)) std::swap(in[0], in[1]);
    const int second_lanes = kind == Kind::insert ? lanes / 2 : lanes;
    const bool folds = in[1] != kNone && reads_memory(in[1], second_lanes) && in[0] != in[1];
    std::array<Operand, 3> sources{};
    for (int k = 0; k < 3; ++k) {
      if (in[k] == kNone || (k == 1 && folds)) continue;
      sources[k] = vector(in_register(in[k]), k == 1                 ? second_lanes
                                              : kind == Kind::spread ? 2
                                                                     : lanes);
    }
    release_dead(all_[value]);

    MachineInstruction instruction{form_of(kind, lanes), lanes};
    auto* next = instruction.operands.begin();
    if (has_effect(kind)) {
      *next++ = operand_at(*operation.address);
    } else if (uses_mask && kind == Kind::compare) {
      *next++ = {Operand::Kind::mask, kMaskRegister};
    } else {
      hold(value, take_register(value));
      *next++ = vector(states_[value].reg, lanes_of(value));
      if (uses_mask) instruction.mask = kMaskRegister;
      if (operation.address) sources[1] = operand_at(*operation.address);
    }
    if (folds) sources[1] = operand_at(*states_[in[1]].home);
    for (const Operand& source : sources) {
      if (source.kind != Operand::Kind::none) *next++ = source;
    }
    if (operation.immediate >= 0) *next = immediate(operation.immediate);
    assembler_.emit(instruction);
    recycle_homes();
  }

  // These overwrite one of their three operands, and have a form for each choice.
  void emit_fused(Value value) {
    const Operation& operation = all_[value];
    const int lanes = operation.lanes;
    const auto& in = operation.in;
    const auto first_where = [&](auto holds) {
      for (const int k : {2, 0, 1}) {
        if (holds(states_[in[k]])) return k;
      }
      return -1;
    };
    int lost = first_where([&](const State& state) {
      return state.reg >= 0 && state.reg < registers_for(value) && state.next_use == kNever;
    });
    const bool copies = lost < 0;
    if (copies) lost = first_where([](const State& state) { return state.reg < 0; });
    if (lost < 0) lost = 2;

    int second = lost == 2 ? 0 : 1 - lost;
    int third = lost == 2 ? 1 : 2;
    if (!reads_memory(in[third], lanes) && reads_memory(in[second], lanes))
      std::swap(second, third);
    const bool folds = reads_memory(in[third], lanes) && in[third] != in[second];
    const Operand middle = vector(in_register(in[second]), lanes);
    if (!folds) in_register(in[third]);
    const int target = copies ? take_register(value) : states_[in[lost]].reg;
    if (copies) fill(target, in[lost]);
    const Operand last =
        folds ? operand_at(*states_[in[third]].home) : vector(states_[in[third]].reg, lanes);
    const int variant = lost == 2 ? 0 : third == 2 ? 1 : 2;
    const auto kind = static_cast<Kind>(static_cast<int>(operation.kind) + variant);
    assembler_.emit({form_of(kind, lanes), lanes, {vector(target, lanes), middle, last}});
    release_dead(operation);
    recycle_homes();
    hold(value, target);
  }

  const std::vector<Operation>& all_;
  Assembler& assembler_;
  std::vector<State> states_;
  std::vector<Value> order_, freed_;
  std::vector<int> later_uses_;  // for each operand to come, when it is next used; the first last
  std::array<Value, kRegisters> holders_{};
  std::array<std::vector<Address>, 9> spare_homes_;  // by number of lanes
  unsigned locked_ = 0;
  int now_ = 0;
  std::optional<Pointer> in_index_;
  std::optional<std::int64_t> in_temporary_;
};

}  // namespace

void Operations::emit(Assembler& assembler) {
  fuse_products(all_);
  const std::int64_t top = assembler.scratch_top();
  Allocator(all_, assembler).run();
  assembler.give_back_scratch(top);
  all_.clear();
  shared_ = {};
}

}  // namespace logjoint::x86
