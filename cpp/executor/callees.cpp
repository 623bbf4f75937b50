#include "executor/callees.hpp"

#include <algorithm>
#include <stdexcept>

#include "densities/formula.hpp"

namespace logjoint {
namespace {

void require_fit(bool fits, const std::string& name) {
  if (!fits) throw std::invalid_argument("invalid program: the call does not fit '" + name + "'");
}

class RoutineCallee final : public Callee {
 public:
  RoutineCallee(const Call& call, const std::string& name, std::vector<std::int64_t> options)
      : routine_(routines().find(name)), call_(call), options_(std::move(options)) {
    require_fit(routine_ != nullptr && call.outputs.size() == 1, name);
    for (const Block& block : call_.inputs) shapes_.emplace_back(block.shape);
    signature_ = {shapes_, call_.outputs[0].shape, options_};
    scratch_size_ = routine_->plan(signature_);
    require_fit(scratch_size_ >= 0, name);
  }

  std::int64_t scratch_size() const override { return scratch_size_; }

  bool suits_threads() const override { return true; }

  bool run(const double* const* inputs, double* const* outputs, double* scratch,
           Context*) const noexcept override {
    routine_->run(signature_, inputs, outputs[0], scratch);
    return true;
  }

 private:
  const Routine* routine_;
  Call call_;
  std::vector<std::int64_t> options_;
  std::vector<Shape> shapes_;
  Signature signature_;
  std::int64_t scratch_size_;
};

class FormulaCallee final : public Callee {
 public:
  FormulaCallee(const Call& call, const std::string& name, std::vector<std::int64_t> positions)
      : formula_(find_formula(name)), positions_(std::move(positions)) {
    require_fit(formula_ != nullptr && std::ssize(call.inputs) == formula_->arity &&
                    !positions_.empty() && call.outputs.size() == positions_.size(),
                name);
    count_ = size_of(call.outputs[0].shape);
    for (const Block& block : call.outputs) require_fit(size_of(block.shape) == count_, name);
    for (const std::int64_t k : positions_) require_fit(k >= 0 && k <= formula_->arity, name);
    for (int k = 0; k < formula_->arity; ++k) {
      const std::int64_t size = size_of(call.inputs[k].shape);
      require_fit(size == 1 || size == count_, name);
      strides_[k] = size == 1 ? 0 : 1;
    }
  }

  bool suits_threads() const override { return true; }

  bool run(const double* const* inputs, double* const* outputs, double*,
           Context*) const noexcept override {
    std::array<Strided, kMaxFormulaArity> arguments{};
    for (int k = 0; k < formula_->arity; ++k) arguments[k] = {inputs[k], strides_[k]};
    if (positions_.size() == 1 && positions_[0] == formula_->arity) {
      formula_->value(arguments.data(), outputs[0], count_);
      return true;
    }
    std::array<double*, kMaxFormulaArity + 1> partials{};
    for (std::size_t i = 0; i < positions_.size(); ++i) partials[positions_[i]] = outputs[i];
    formula_->partials(arguments.data(), partials.data(), count_);
    return true;
  }

  Call narrowed(const Call& call, const std::vector<bool>& needed_buffers) const {
    Call narrow{call.inputs, {}, nullptr};
    std::vector<std::int64_t> positions;
    for (std::size_t i = 0; i < positions_.size(); ++i) {
      if (!needed_buffers[call.outputs[i].buffer]) continue;
      narrow.outputs.push_back(call.outputs[i]);
      positions.push_back(positions_[i]);
    }
    narrow.callee = formula_callee(narrow, formula_->name, std::move(positions));
    return narrow;
  }

 private:
  const Formula* formula_;
  std::vector<std::int64_t> positions_;
  std::array<std::ptrdiff_t, kMaxFormulaArity> strides_{};
  std::int64_t count_;
};

}  // namespace

std::shared_ptr<const Callee> routine_callee(const Call& call, const std::string& name,
                                             std::vector<std::int64_t> options) {
  return std::make_shared<RoutineCallee>(call, name, std::move(options));
}

std::shared_ptr<const Callee> formula_callee(const Call& call, const std::string& name,
                                             std::vector<std::int64_t> positions) {
  return std::make_shared<FormulaCallee>(call, name, std::move(positions));
}

void drop_unneeded_outputs(Call& call, const std::vector<bool>& needed_buffers) {
  if (const auto* callee = dynamic_cast<const FormulaCallee*>(call.callee.get())) {
    call = callee->narrowed(call, needed_buffers);
  }
}

}  // namespace logjoint
