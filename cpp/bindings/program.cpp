// Reads a program from its description in Python. Nothing in the description is trusted.
#include "bindings/program.hpp"

#include <algorithm>

#include "bindings/encoder.hpp"
#include "bindings/python_calls.hpp"
#include "executor/callees.hpp"

namespace logjoint {
namespace {

using Integers = std::vector<std::int64_t>;

// The fields of a record, in order.
class Fields {
 public:
  explicit Fields(py::handle record) : tuple_(record.cast<py::tuple>()) {}
  py::object next() { return tuple_[position_++]; }
  template <class T>
  T next() {
    return next().cast<T>();
  }
  std::int64_t integer() { return next<std::int64_t>(); }
  Integers integers() { return next<Integers>(); }

  template <class Enum>
  Enum one_of(std::initializer_list<std::string_view> names) {
    const auto name = next<std::string>();
    const auto* found = std::ranges::find(names, name);
    if (found == names.end()) throw py::value_error("invalid program: unknown kind '" + name + "'");
    return static_cast<Enum>(found - names.begin());
  }

  template <class Read>
  auto list(Read read) {
    std::vector<decltype(read(py::handle()))> all;
    for (const py::handle item : next<py::list>()) all.push_back(read(item));
    return all;
  }

 private:
  py::tuple tuple_;
  std::size_t position_ = 0;
};

Reference read_reference(py::handle record) {
  Fields in(record);
  Reference reference{in.next<int>(),
                      {in.integer(), in.integers()},
                      in.integer(),
                      in.next<int>(),
                      {.strides = in.integers()}};
  reference.lookup.offset = in.integer();
  return reference;
}

Instruction read_instruction(py::handle record) {
  Fields in(record);
  const auto name = in.next<std::string>();
  if (name == "literal") return {.kind = Instruction::Kind::literal, .literal = in.next<double>()};
  if (name == "load") return {.kind = Instruction::Kind::load, .operands = {in.next<int>()}};
  const auto op = find_lane_op(name);
  if (!op) throw py::value_error("invalid program: unknown op '" + name + "'");
  Instruction instruction{Instruction::Kind::compute, *op};
  for (int k = 0; k < arity_of(*op); ++k) instruction.operands[k] = in.next<int>();
  return instruction;
}

Sink read_sink(py::handle record) {
  Fields in(record);
  return {in.one_of<Sink::Kind>({"store", "add", "log_product"}), in.next<int>(),
          read_reference(in.next())};
}

Block read_block(py::handle record) {
  Fields in(record);
  Block block{in.next<int>(), in.integer(), in.integers()};
  checked_size(block.shape, 0);
  return block;
}

Window read_window(py::handle record) {
  Fields in(record);
  return {in.next<int>(), in.next<int>(), in.integer(), in.integer()};
}

Call read_call(Fields in) {
  Call call{in.list(read_block), in.list(read_block), nullptr};
  enum class Kind : std::uint8_t { routine, formula, python };
  const auto kind = in.one_of<Kind>({"routine", "formula", "python"});
  const auto name = in.next<std::string>();
  call.callee = kind == Kind::routine   ? routine_callee(call, name, in.integers())
                : kind == Kind::formula ? formula_callee(call, name, in.integers())
                                        : std::make_shared<PythonCallee>(call, in.next());
  return call;
}

Step read_step(py::handle record, int depth) {
  if (depth > kMaxNesting) throw py::value_error("invalid program: repeats are nested too deeply");
  Fields in(record);
  const auto kind = py::type::of(record).attr("__name__").cast<std::string>();
  if (kind == "Call") return {read_call(in)};
  if (kind == "Loop") {
    return {Loop{in.integers(), in.list(read_reference), in.list(read_instruction),
                 in.list(read_sink)}};
  }
  const auto read_inner = [&](py::handle step) { return read_step(step, depth + 1); };
  return {Repeat{in.integer(), in.list(read_window), in.list(read_inner),
                 in.one_of<Repeat::Order>({"in_turn", "parallel", "until_settled"})}};
}

}  // namespace

Program read_program(py::handle description) {
  Fields in(description);
  py::list constants;
  const auto read_buffer = [&](py::handle record) {
    Fields fields(record);
    Buffer buffer{
        fields.one_of<Buffer::Kind>({"input", "output", "window", "workspace", "constant"}),
        fields.integer()};
    if (buffer.kind == Buffer::Kind::constant) {
      const auto given = fields.next<py::array>();
      // A table is copied, so that Python cannot change it once it has been checked.
      buffer.is_table = given.dtype().is(py::dtype::of<std::int32_t>());
      const DoubleArray array =
          buffer.is_table ? py::module_::import("numpy").attr("frombuffer")(given.attr("tobytes")())
                          : py::object(given);
      // While there is a view of an array, NumPy refuses to resize it.
      constants.append(array.attr("view")());
      buffer.data = array.data();
      buffer.size = array.size();
    }
    return buffer;
  };
  return {in.list(read_buffer), in.list([](py::handle step) { return read_step(step, 0); }),
          share(constants)};
}

std::unique_ptr<Executable> make_executable(Program program, bool as_machine_code) {
  const auto encoder = as_machine_code ? make_encoder() : nullptr;
  return std::make_unique<Executable>(std::move(program), encoder.get());
}

}  // namespace logjoint
