// A compiled function of a tile of particles, as Python calls it for all of them.
#pragma once

#include <optional>

#include "bindings/particle_rows.hpp"
#include "particles/tiled_function.hpp"

namespace logjoint {

// Where an array comes from: `get(call)`, which for a cell is `call.rows[row][column]`.
struct ParticleSource {
  py::object get;
  std::optional<std::pair<std::size_t, std::size_t>> cell;
};

// What is fixed about a kernel's inputs and results.
struct KernelOutline {
  std::vector<ParticleSource> inputs;
  std::vector<bool> varies;
  std::vector<std::string> noises;
  std::vector<std::vector<py::ssize_t>> shapes;  // Of the function's outputs, for one particle.
  // Results that are only passed through, with their places, in order.
  std::vector<std::pair<std::size_t, ParticleSource>> passed;
  // Results that are dropped, for None, where they are all zero.
  std::vector<std::size_t> flags;
  py::object report;  // Unless None, `report(call, results)` runs if the first of those is not.
  bool draws_in_python;
};

class ParticleKernel {
 public:
  ParticleKernel(py::object function, std::int64_t tile, std::int64_t particles,
                 KernelOutline outline);

  // Noise from one draw of a NumPy generator.
  NoiseState noise_from(py::handle rng) const;
  bool has_noise() const { return !outline_.noises.empty(); }

  // If there are `rows`, they stand for `call.rows`.
  py::list run(py::handle call, py::handle rng, NoiseState& noise,
               std::span<const py::tuple> rows = {}) const;

  int traverse(visitproc visit, void* arg) const;

 private:
  py::object owner_;
  KernelOutline outline_;
  TiledFunction tiled_;
  std::int64_t particles_;
  py::object random_ = py::reinterpret_steal<py::object>(PyUnicode_InternFromString("random"));
};

// Lets Python's collector see cycles through the objects that `Class::traverse` visits.
template <class Class>
py::custom_type_setup collected() {
  return py::custom_type_setup([](PyHeapTypeObject* heap_type) {
    heap_type->ht_type.tp_flags |= Py_TPFLAGS_HAVE_GC;
    heap_type->ht_type.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
      Py_VISIT(Py_TYPE(self));
      if (!py::detail::is_holder_constructed(self)) return 0;
      return py::cast<const Class&>(py::handle(self)).traverse(visit, arg);
    };
  });
}

}  // namespace logjoint
