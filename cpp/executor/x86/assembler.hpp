// Emits instructions, and keeps what all parts of the generator share.
#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>
#include <vector>

#include "executor/x86/machine_code.hpp"

namespace logjoint::x86 {

// The program needs something that generated code cannot do, so it is interpreted.
struct Unsupported : std::exception {};

enum Gpr : int { rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15 };
inline constexpr Gpr kIndex = rax, kTemporary = rdx, kWorkspace = rbx, kSlots = rbp, kTrips = r11,
                     kLiterals = r15;
inline constexpr std::array kCursorRegisters{rcx, rsi, rdi, r8, r9, r10, r12, r13, r14};

inline bool fits_32_bits(std::int64_t number) {
  return number == static_cast<std::int32_t>(number);
}

inline Operand gpr(int number) { return {Operand::Kind::gpr64, number}; }
inline Operand immediate(std::int64_t value) { return {Operand::Kind::i32, 0, value}; }
inline Operand memory(int base, std::int64_t displacement, int index = -1) {
  if (!fits_32_bits(displacement)) throw Unsupported();
  return {Operand::Kind::memory, base, displacement, index};
}
inline Operand vector(int number, int lanes) {
  using enum Operand::Kind;
  return {lanes == 8 ? zmm : lanes == 4 ? ymm : xmm, number};
}

// A byte address: a register plus a displacement. When registers run out, the first part is kept
// in memory, at `kept_at` from the slots.
struct Pointer {
  int base = -1;
  std::int64_t kept_at = 0, displacement = 0;

  Pointer operator+(std::int64_t bytes) const { return {base, kept_at, displacement + bytes}; }
  auto operator<=>(const Pointer&) const = default;
};

class Assembler {
 public:
  Assembler(Encoder& encoder, std::int64_t scratch_at)
      : encoder_(encoder), scratch_at_(scratch_at), top_(scratch_at), highest_(scratch_at) {}

  std::int64_t position() const { return position_; }

  void emit(const MachineInstruction& instruction) {
    position_ += encoder_.encode(instruction, position_);
    if (position_ > kLongestCode) throw Unsupported();
  }
  void emit(const char* form, Operand first = {}, Operand second = {}) {
    emit({form, 2, {first, second}});
  }

  void load(int target, Operand source) { emit("MOV_R64_RM64", gpr(target), source); }
  void load(int target, std::int64_t value) {
    emit("MOV_R64_IMM64", gpr(target), {Operand::Kind::i64, 0, value});
  }
  void store(Operand target, int source) { emit("MOV_RM64_R64", target, gpr(source)); }
  void add(Operand target, std::int64_t amount) {
    if (amount == 0) return;
    if (fits_32_bits(amount)) return emit("ADD_RM64_IMM32", target, immediate(amount));
    load(kIndex, amount);
    emit("ADD_RM64_R64", target, gpr(kIndex));
  }

  // Runs what `body` emits `count` times.
  template <class Body>
  void repeat(Operand counter, std::int64_t count, Body body) {
    if (!fits_32_bits(count)) throw Unsupported();
    emit("MOV_RM64_IMM32", counter, immediate(count));
    const std::int64_t top = position_;
    body();
    emit("DEC_RM64", counter);
    emit("JNE_REL32_64", {Operand::Kind::branch, 0, top});
  }

  // A vector of constants, in a table that is shared by the whole program.
  Pointer literal(const std::vector<std::uint64_t>& bits) {
    const auto [entry, is_new] = literal_places_.try_emplace(bits, 0);
    if (is_new) {
      literals_.resize((literals_.size() + bits.size() - 1) / bits.size() * bits.size());
      entry->second = 8 * std::ssize(literals_);
      literals_.insert(literals_.end(), bits.begin(), bits.end());
    }
    return {kLiterals, 0, entry->second};
  }
  const std::vector<std::uint64_t>& literals() const { return literals_; }

  // Scratch space is taken and given back like a stack.
  Pointer take_scratch(std::int64_t bytes) {
    const std::int64_t at = (top_ + bytes - 1) / bytes * bytes;
    top_ = at + bytes;
    highest_ = std::max(highest_, top_);
    return {kSlots, 0, at};
  }
  std::int64_t scratch_top() const { return top_; }
  void give_back_scratch(std::int64_t top) { top_ = top; }
  void give_back_scratch() { top_ = scratch_at_; }
  std::int64_t scratch_size() const { return (highest_ - scratch_at_ + 7) / 8; }

 private:
  // Longer code runs from memory, no faster than the interpreter, and takes seconds to make.
  static constexpr std::int64_t kLongestCode = 2 << 20;

  Encoder& encoder_;
  std::int64_t position_ = 0;
  std::int64_t scratch_at_, top_, highest_;
  std::map<std::vector<std::uint64_t>, std::int64_t> literal_places_;
  std::vector<std::uint64_t> literals_;
};

}  // namespace logjoint::x86
