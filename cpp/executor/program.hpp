// A program: loops, calls and repeats over buffers. It only ever runs forward.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "executor/lane_ops.hpp"
#include "executor/routine.hpp"

namespace logjoint {

inline constexpr int kMaxLoopAxes = 32;
inline constexpr int kMaxNesting = 32;
// A design matrix is stored in panels of this many rows, so that it is read in one stream.
inline constexpr std::int64_t kPanel = 8;

struct Buffer {
  enum class Kind : std::uint8_t { input, output, window, workspace, constant };
  Kind kind;
  std::int64_t size;
  const double* data = nullptr;  // of a constant
  // A constant may be an index table instead: two 32-bit entries in the room of each double.
  bool is_table = false;
  // Set when the program is laid out: an offset in the workspace, or a slot in the frame.
  std::int64_t place = 0;

  bool has_slot() const { return kind <= Kind::window; }
};

struct Affine {
  std::int64_t offset = 0;
  std::vector<std::int64_t> strides;  // one for each axis of the loop
};

// The element of a buffer that each point of a loop reads or writes: `position`, plus the entry of
// an index table at `lookup` if there is a table.
struct Reference {
  int buffer = 0;
  Affine position;
  // If not 0, the distance from one panel to the next along the last axis.
  std::int64_t panel = 0;
  int table = -1;  // a buffer
  Affine lookup;

  bool is_indexed() const { return table >= 0; }
  bool varies_along(std::size_t axis) const {
    return position.strides[axis] != 0 || (is_indexed() && lookup.strides[axis] != 0);
  }
};

struct Instruction {
  enum class Kind : std::uint8_t { literal, load, compute };
  Kind kind;
  LaneOp op{};
  std::array<int, 3> operands{};  // earlier instructions; for a load, the first is a reference
  double literal = 0;
};

// Where a loop puts a value. It is first summed over the last axes along which the target stays.
struct Sink {
  enum class Kind : std::uint8_t { store, add, log_product };
  Kind kind;
  int value;
  Reference target;
};

// Lanes run along the last axis.
struct Loop {
  std::vector<std::int64_t> shape;
  std::vector<Reference> sources;
  std::vector<Instruction> body;
  std::vector<Sink> sinks;

  std::size_t summed_axes(const Sink& sink) const {
    std::size_t axis = shape.size();
    while (axis > 0 && !sink.target.varies_along(axis - 1)) --axis;
    return shape.size() - axis;
  }
};

// A contiguous, row-major part of a buffer.
struct Block {
  int buffer;
  std::int64_t offset;
  std::vector<std::int64_t> shape;
};

// What the caller of a program offers to the calls in it.
class Context {
 public:
  virtual ~Context() = default;
  // A second run must see the same random numbers as the first.
  virtual void mark() = 0;
  virtual void rewind() = 0;
};

// An algorithm on whole arrays, already checked against the shapes of its blocks.
class Callee {
 public:
  virtual ~Callee() = default;
  virtual std::int64_t scratch_size() const { return 0; }
  // Whether it never fails and needs no context, so that any thread may run it.
  virtual bool suits_threads() const { return false; }
  // False on a failure that must end the run.
  virtual bool run(const double* const* inputs, double* const* outputs, double* scratch,
                   Context* context) const noexcept = 0;
};

struct Call {
  std::vector<Block> inputs, outputs;
  std::shared_ptr<const Callee> callee;
};

// In turn t of a repeat, `buffer` is the part of `base` from `offset + t * stride` on.
struct Window {
  int buffer, base;
  std::int64_t offset, stride;
};

struct Step;
struct Frame;
using Entry = void (*)(Frame*);

struct Repeat {
  enum class Order : std::uint8_t {
    in_turn,
    // The turns write apart and read nothing of each other, so threads may share them.
    parallel,
    // A turn reads only what its windows share with the turn before. Once it leaves the same for
    // the next, what it wrote is copied to all the rest.
    until_settled
  };
  std::int64_t turns;
  std::vector<Window> windows;
  std::vector<Step> body;
  Order order = Order::in_turn;
  Entry compiled_body = nullptr;
};

struct Step {
  std::variant<Loop, Call, Repeat> action;
};

struct Program {
  std::vector<Buffer> buffers;  // inputs and outputs are passed in the order that they have here
  std::vector<Step> steps;
  std::shared_ptr<const void> keeps_constants_alive;
};

// Throws std::invalid_argument if a length is below the least or the size is absurd.
std::int64_t checked_size(Shape shape, std::int64_t least_length);

// Throws std::invalid_argument unless every access stays within its buffer.
void validate(const Program& program);

// The same program with only the work that its first output needs.
Program first_output_only(const Program& program);

}  // namespace logjoint
