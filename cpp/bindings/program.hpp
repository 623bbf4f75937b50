#pragma once

#include "bindings/binding.hpp"
#include "executor/function.hpp"

namespace logjoint {

// From the records of logjoint.graph.lowering.program.
Program read_program(py::handle description);

std::unique_ptr<Executable> make_executable(Program program, bool as_machine_code);

// What a `_core.Function` holds.
const Function& function_of(py::handle bound);

}  // namespace logjoint
