// Calls from a running program back into Python, from any thread.
#pragma once

#include <memory>

#include "bindings/binding.hpp"
#include "bindings/gil.hpp"
#include "executor/program.hpp"

namespace logjoint {

// A Python object that may be dropped without holding the GIL.
inline std::shared_ptr<py::object> share(py::object object) {
  return {new py::object(std::move(object)), [](py::object* held) {
            if (Py_IsInitialized() == 0) return;
            const WithGil gil;
            delete held;
          }};
}

// An exception cannot pass through generated code, so it waits here for the thread's caller.
inline thread_local std::unique_ptr<std::exception_ptr, UnlessPythonExits> pending_failure;

template <class Work>
bool with_python(Work work) noexcept {
  // A thread of another library, which goes on while Python exits, can no longer join it.
  if (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) return false;
  const WithGil gil;
  try {
    work();
    return true;
  } catch (...) {
    const std::exception_ptr failure = std::current_exception();
    if (!failure) sleep_until_exit();  // no C++ exception, but the end of the thread
    pending_failure.reset(new (std::nothrow) std::exception_ptr(failure));
    return false;
  }
}

[[noreturn]] inline void raise_failure() {
  if (const auto failure = std::move(pending_failure)) std::rethrow_exception(*failure);
  throw std::bad_alloc();
}

struct RandomContext final : Context {
  py::object rng, state;

  explicit RandomContext(py::object rng) : rng(std::move(rng)) {}
  void mark() override {
    with_python([&] { state = rng.attr("bit_generator").attr("state"); });
  }
  void rewind() override {
    with_python([&] { rng.attr("bit_generator").attr("state") = state; });
  }
};

// `function(rng, *arrays)`. The arrays are copies, since the function might keep them.
class PythonCallee final : public Callee {
 public:
  PythonCallee(const Call& call, py::object function)
      : call_(call), function_(share(std::move(function))) {
    if (call.outputs.size() != 1) throw py::value_error("invalid program: expected one output");
  }

  bool run(const double* const* inputs, double* const* outputs, double*,
           Context* context) const noexcept override {
    return with_python([&] {
      py::list arguments;
      arguments.append(context != nullptr ? static_cast<RandomContext*>(context)->rng : py::none());
      for (const Block& block : call_.inputs) arguments.append(DoubleArray(block.shape, *inputs++));
      const auto result = call_python(*function_, py::tuple(arguments)).cast<DoubleArray>();
      if (result.size() != size_of(call_.outputs[0].shape))
        throw py::value_error("a result of the wrong size");
      std::copy_n(result.data(), result.size(), outputs[0]);
    });
  }

 private:
  Call call_;
  std::shared_ptr<py::object> function_;
};

}  // namespace logjoint
