// Machine code for a whole program, for AVX2 and AVX-512.
//
// loops.cpp turns each loop into blocks of vector operations, by running the lane ops on a type
// that records them; registers.cpp gives those operations registers; and an Encoder, which a
// library provides, turns the resulting instructions into bytes.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "executor/aligned.hpp"
#include "executor/program.hpp"

namespace logjoint::x86 {

struct Operand {
  enum class Kind : std::uint8_t {
    none,
    gpr64,
    gpr32,
    xmm,
    ymm,
    zmm,
    mask,
    memory,
    i32,
    i64,
    branch
  };
  Kind kind = Kind::none;
  int number = 0;          // of the register, or of the memory's base register
  std::int64_t value = 0;  // an immediate, a displacement or a branch's target
  int index = -1;          // a register that counts doubles from the base
};

struct MachineInstruction {
  // The name of the form in the iced library, with % for the kind of register and # for its bits.
  const char* form;
  int lanes = 2;
  std::array<Operand, 4> operands{};
  int mask = 0;
};

class Encoder {
 public:
  virtual ~Encoder() = default;
  // Appends an instruction at `position`, and gives its length.
  virtual std::int64_t encode(const MachineInstruction& instruction, std::int64_t position) = 0;
  virtual std::string take_bytes() = 0;
};

class MachineCode {
 public:
  MachineCode(void* code, std::size_t size, std::int64_t start, AlignedDoubles literals,
              std::int64_t scratch_size)
      : code_(code),
        size_(size),
        start_(start),
        literals_(std::move(literals)),
        scratch_size_(scratch_size) {}
  ~MachineCode();
  MachineCode(const MachineCode&) = delete;
  MachineCode& operator=(const MachineCode&) = delete;

  Entry entry() const { return entry_at(start_); }
  Entry entry_at(std::int64_t position) const {
    return reinterpret_cast<Entry>(static_cast<char*>(code_) + position);
  }
  std::int64_t scratch_size() const { return scratch_size_; }

 private:
  void* code_;
  std::size_t size_;
  std::int64_t start_;
  AlignedDoubles literals_;
  std::int64_t scratch_size_;
};

// The program must be laid out and must not move afterwards. Null where the processor lacks AVX2,
// the system forbids new code, or the program is too long or too wide to be worth or able to.
std::unique_ptr<MachineCode> generate(Program& program, std::int64_t slot_count, Encoder& encoder);

}  // namespace logjoint::x86
