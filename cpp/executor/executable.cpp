#include "executor/executable.hpp"

#include "executor/aligned.hpp"
#include "executor/interpreter.hpp"

namespace logjoint {
namespace {

// In doubles. Arrays that start at the same place in a page compete for the same cache sets, and
// a load from one seems to depend on a store to another.
constexpr std::int64_t kPage = 512, kStagger = 168;

std::int64_t scratch_size_of(const std::vector<Step>& steps, bool interprets_loops) {
  std::int64_t size = 0;
  for (const Step& step : steps) {
    if (const auto* repeat = std::get_if<Repeat>(&step.action)) {
      size = std::max(size, scratch_size_of(repeat->body, interprets_loops));
    } else if (const auto* call = std::get_if<Call>(&step.action)) {
      size = std::max(size, scratch_size_of(*call));
    } else if (interprets_loops) {
      size = std::max(size, scratch_size_of(std::get<Loop>(step.action)));
    }
  }
  return size;
}

// Where this thread looks first, so that it tends to get the memory that it had last time.
std::size_t first_spare() {
  static std::atomic<std::size_t> threads = 0;
  thread_local const std::size_t mine = threads++;
  return mine;
}

}  // namespace

Executable::Executable(Program program, x86::Encoder* encoder) : program_(std::move(program)) {
  validate(program_);
  using Kind = Buffer::Kind;
  for (const Kind kind : {Kind::input, Kind::output, Kind::window}) {
    for (Buffer& buffer : program_.buffers) {
      if (buffer.kind != kind) continue;
      buffer.place = slot_count_++;
      if (kind == Kind::input) input_sizes_.push_back(buffer.size);
      if (kind == Kind::output) output_sizes_.push_back(buffer.size);
    }
  }
  // Scalars come first and close together; each array starts a cache line.
  std::int64_t workspace_size = 0, large_count = 0;
  for (const bool scalars : {true, false}) {
    for (Buffer& buffer : program_.buffers) {
      if (buffer.kind != Kind::workspace || (buffer.size == 1) != scalars) continue;
      buffer.place = scalars ? workspace_size : whole_cache_lines(workspace_size);
      if (buffer.size >= kPage)
        buffer.place += (large_count++ * kStagger - buffer.place) & (kPage - 1);
      workspace_size = buffer.place + buffer.size;
    }
  }
  slot_count_ += kMaxNesting;
  if (encoder != nullptr) machine_code_ = x86::generate(program_, slot_count_, *encoder);
  scratch_size_ = scratch_size_of(program_.steps, machine_code_ == nullptr);
  if (machine_code_ != nullptr) {
    entry_ = machine_code_->entry();
    scratch_size_ = std::max(scratch_size_, machine_code_->scratch_size());
  } else {
    entry_ = [](Frame* frame) { logjoint::run(frame->program->steps, *frame); };
  }
  scratch_at_ = whole_cache_lines(slot_count_);
  workspace_at_ = scratch_at_ + whole_cache_lines(scratch_size_);
  memory_size_ = workspace_at_ + workspace_size;
}

Executable::~Executable() {
  for (Spare& spare : spares_) AlignedDoubles(spare.memory.load()).reset();
}

double* Executable::borrow() const noexcept {
  const std::size_t first = first_spare();
  for (std::size_t i = 0; i < spares_.size(); ++i) {
    auto& spare = spares_[(first + i) % spares_.size()].memory;
    if (spare.load(std::memory_order_relaxed) == nullptr) continue;
    if (double* memory = spare.exchange(nullptr)) return memory;
  }
  try {
    return allocate_aligned(memory_size_).release();
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void Executable::give_back(double* memory) const noexcept {
  const std::size_t first = first_spare();
  for (std::size_t i = 0; i < spares_.size() && memory != nullptr; ++i) {
    memory = spares_[(first + i) % spares_.size()].memory.exchange(memory);
  }
  AlignedDoubles(memory).reset();
}

}  // namespace logjoint
