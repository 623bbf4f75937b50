// Giving up the GIL and taking it back. When Python exits, it ends each daemon thread that asks for
// the GIL by unwinding its stack, which aborts in a destructor or in generated code. Such a thread
// sleeps here instead until the process ends, as Python itself makes it do from 3.14.
#pragma once

#include <unistd.h>

#include <optional>
#include <utility>

#include "bindings/binding.hpp"

namespace logjoint {

[[noreturn]] inline void sleep_until_exit() {
  for (;;) pause();
}

// For a function of Python's C API, which unwinds only to end the thread. It is called directly, so
// that no C++ frame is unwound: AddressSanitizer would lose track of the stack.
template <class Function, class... Arguments>
auto unless_python_exits(Function function, Arguments... arguments) {
  try {
    return function(arguments...);
  } catch (...) {
    sleep_until_exit();
  }
}

// Python code may give up the GIL at any time. If the thread then ends, no C++ destructor may run.
inline py::object call_python(py::handle function, const py::tuple& arguments = py::tuple()) {
  PyObject* result = unless_python_exits(PyObject_CallObject, function.ptr(), arguments.ptr());
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

inline py::object call_numpy(const char* name, const py::tuple& arguments) {
  return call_python(py::object(py::module_::import("numpy").attr(name)), arguments);
}

// Once Python has begun to exit, other threads may still be using what it would free, and after
// that there is no GIL to free its objects with. So they are left to the end of the process.
struct UnlessPythonExits {
  template <class T>
  void operator()(T* object) const {
    if (Py_IsInitialized() != 0) delete object;
  }
};

// This thread's state while a WithoutGil has given up the GIL, and otherwise null.
inline thread_local PyThreadState* released_state = nullptr;

inline void take_gil_back() {
  unless_python_exits(PyEval_RestoreThread, std::exchange(released_state, nullptr));
}

class WithoutGil {
 public:
  WithoutGil() { released_state = PyEval_SaveThread(); }
  ~WithoutGil() { take_gil_back(); }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
};

// For any thread, whether or not it holds the GIL or is known to Python.
class WithGil {
 public:
  WithGil() {
    if (released_state != nullptr) {
      take_gil_back();
    } else {
      acquired_ = unless_python_exits(PyGILState_Ensure);
    }
  }
  ~WithGil() {
    if (acquired_) {
      PyGILState_Release(*acquired_);
    } else {
      released_state = PyEval_SaveThread();
    }
  }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;

 private:
  std::optional<PyGILState_STATE> acquired_;
};

}  // namespace logjoint
