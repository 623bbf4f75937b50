// The things in C++ that a program can call. Each throws std::invalid_argument if the blocks of the
// call do not fit it.
#pragma once

#include <memory>
#include <string>

#include "executor/program.hpp"

namespace logjoint {

std::shared_ptr<const Callee> routine_callee(const Call& call, const std::string& name,
                                             std::vector<std::int64_t> options);

// Each output is the partial by the argument at its position, or past the last one the value.
std::shared_ptr<const Callee> formula_callee(const Call& call, const std::string& name,
                                             std::vector<std::int64_t> positions);

// Takes from a call of a formula the outputs that nothing needs. Any other call stays as it is.
void drop_unneeded_outputs(Call& call, const std::vector<bool>& needed_buffers);

}  // namespace logjoint
