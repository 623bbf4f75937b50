#include "executor/x86/machine_code.hpp"

#include <sys/mman.h>

#include <bit>
#include <cstddef>
#include <cstring>
#include <list>

#include "executor/interpreter.hpp"
#include "executor/x86/loops.hpp"

namespace logjoint::x86 {
namespace {

// A function that calls nothing and has few cursors starts after the pushes of the first four. The
// frame comes first, and with it the stack is aligned for calls.
constexpr std::array kPreserved{rdi, r12, r13, r14, rbx, rbp, r15};
constexpr std::size_t kSeldomPreserved = 4;
constexpr std::int64_t kFrameOnStack = 8 * (kPreserved.size() - 1);

template <class Action>
void interpret(const Action* action, Frame* frame) noexcept {
  run(*action, *frame);
}

class ProgramWriter {
 public:
  ProgramWriter(Program& program, std::int64_t slot_count, Encoder& encoder)
      : program_(program),
        first_counter_(slot_count - kMaxNesting),
        assembler_(encoder, 8 * whole_cache_lines(slot_count)),
        stretch_(program, assembler_, simd_level() == Level::avx512 ? 8 : 4) {}

  // The program's own function comes first, then one for each body that the interpreter calls.
  void write() {
    start_ = write_function(program_.steps, 0);
    for (Body& body : bodies_) body.position = write_function(body.repeat->body, body.depth);
  }

  std::unique_ptr<MachineCode> install(std::string bytes) {
    const auto& table = assembler_.literals();
    AlignedDoubles literals = allocate_aligned(std::ssize(table));
    std::ranges::transform(table, literals.get(),
                           [](auto bits) { return std::bit_cast<double>(bits); });
    const auto address = reinterpret_cast<std::uint64_t>(literals.get());
    for (const std::int64_t end : literal_address_ends_)
      std::memcpy(&bytes[end - 8], &address, sizeof address);

    // Never writable and executable at once.
    void* pages =
        mmap(nullptr, bytes.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return nullptr;
    auto code = std::make_unique<MachineCode>(pages, bytes.size(), start_, std::move(literals),
                                              assembler_.scratch_size());
    std::memcpy(pages, bytes.data(), bytes.size());
    if (mprotect(pages, bytes.size(), PROT_READ | PROT_EXEC) != 0) return nullptr;
    for (const Body& body : bodies_) body.repeat->compiled_body = code->entry_at(body.position);
    return code;
  }

 private:
  struct Body {
    Repeat* repeat;
    int depth;
    std::int64_t position = 0;
  };

  // Gives the position at which it starts.
  std::int64_t write_function(std::vector<Step>& steps, int depth) {
    std::vector<std::int64_t> pushes;
    for (const Gpr reg : kPreserved) {
      pushes.push_back(assembler_.position());
      assembler_.emit("PUSH_R64", gpr(reg));
    }
    assembler_.load(kWorkspace, memory(rdi, offsetof(Frame, workspace)));
    assembler_.load(kSlots, memory(rdi, offsetof(Frame, slots)));
    assembler_.load(kLiterals, 0);
    literal_address_ends_.push_back(assembler_.position());
    write(steps, depth);
    assembler_.emit("VEX_VZEROUPPER");
    const bool is_lean = !has_calls_ && !stretch_.cursors.has_used(r12);
    const std::size_t first = is_lean ? kSeldomPreserved : 0;
    for (std::size_t k = kPreserved.size(); k-- > first;)
      assembler_.emit("POP_R64", gpr(kPreserved[k]));
    assembler_.emit("RETNQ");
    return pushes[first];
  }

  void write(std::vector<Step>& steps, int depth) {
    for (Step& step : steps) {
      if (const auto* loop = std::get_if<Loop>(&step.action)) {
        stretch_.may_pack = depth == 0;
        write_loop(*loop, stretch_);
        continue;
      }
      stretch_.finish();
      if (const auto* call = std::get_if<Call>(&step.action)) {
        write_call(call);
      } else if (auto& repeat = std::get<Repeat>(step.action);
                 repeat.order != Repeat::Order::in_turn) {
        bodies_.push_back({&repeat, depth});
        write_call(&repeat);
      } else {
        write_repeat(repeat, depth);
      }
    }
    stretch_.finish();
  }

  template <class Action>
  void write_call(const Action* action) {
    assembler_.emit("VEX_VZEROUPPER");
    assembler_.load(rdi, reinterpret_cast<std::int64_t>(action));
    assembler_.load(rsi, memory(rsp, kFrameOnStack));
    has_calls_ = true;
    assembler_.load(rax, reinterpret_cast<std::int64_t>(&interpret<Action>));
    assembler_.emit("CALL_RM64", gpr(rax));
  }

  void write_repeat(Repeat& repeat, int depth) {
    const auto slot_of = [&](const Window& window) {
      return memory(kSlots, 8 * program_.buffers[window.buffer].place);
    };
    for (const Window& window : repeat.windows) {
      Origin::of(program_.buffers[window.base], window.offset).load_into(kTemporary, assembler_);
      assembler_.store(slot_of(window), kTemporary);
    }
    assembler_.repeat(memory(kSlots, 8 * (first_counter_ + depth)), repeat.turns, [&] {
      write(repeat.body, depth + 1);
      for (const Window& window : repeat.windows)
        assembler_.add(slot_of(window), 8 * window.stride);
    });
  }

  Program& program_;
  std::int64_t first_counter_;
  Assembler assembler_;
  Stretch stretch_;
  std::list<Body> bodies_;  // grows while it is walked
  std::vector<std::int64_t> literal_address_ends_;
  std::int64_t start_ = 0;
  bool has_calls_ = false;
};

}  // namespace

MachineCode::~MachineCode() { munmap(code_, size_); }

std::unique_ptr<MachineCode> generate(Program& program, std::int64_t slot_count, Encoder& encoder) {
  if (simd_level() == Level::baseline) return nullptr;
  ProgramWriter writer(program, slot_count, encoder);
  try {
    writer.write();
  } catch (const Unsupported&) {
    return nullptr;
  }
  return writer.install(encoder.take_bytes());
}

}  // namespace logjoint::x86
