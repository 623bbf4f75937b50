// Transforms of arrays, transforms recorded as graph ops, and the flat layout.
#include <optional>
#include <string>

#include "bindings/binding.hpp"
#include "bindings/gil.hpp"
#include "layout/layout.hpp"
#include "transforms/batch.hpp"
#include "transforms/formulas.hpp"

namespace logjoint {
namespace {

// The array type that records: each operation is a call of the Python function `record`.
struct Recorded {
  static inline thread_local py::handle record;
  py::object value;

  explicit Recorded(py::object value) : value(std::move(value)) {}
  explicit Recorded(double number) : value(py::float_(number)) {}
  explicit Recorded(const std::vector<double>& row)
      : value(DoubleArray(static_cast<py::ssize_t>(row.size()), row.data())) {}

  template <class... Arguments>
  static Recorded call(const char* name, const Arguments&... arguments) {
    return Recorded(call_python(record, py::make_tuple(name, arguments...)));
  }
};

#define LOGJOINT_RECORD_UNARY(function, name) \
  Recorded function(const Recorded& x) { return Recorded::call(name, x.value); }
#define LOGJOINT_RECORD_BINARY(function, name)              \
  Recorded function(const Recorded& a, const Recorded& b) { \
    return Recorded::call(name, a.value, b.value);          \
  }
#define LOGJOINT_RECORD_SIZED(function)                 \
  Recorded function(const Recorded& x, std::size_t n) { \
    return Recorded::call(#function, x.value, n);       \
  }
LOGJOINT_RECORD_UNARY(operator-, "neg")
LOGJOINT_RECORD_UNARY(exp, "exp")
LOGJOINT_RECORD_UNARY(log, "log")
LOGJOINT_RECORD_UNARY(log1p, "log1p")
LOGJOINT_RECORD_UNARY(sqrt, "sqrt")
LOGJOINT_RECORD_UNARY(softplus, "softplus")
LOGJOINT_RECORD_UNARY(expit, "expit")
LOGJOINT_RECORD_UNARY(tanh, "tanh")
LOGJOINT_RECORD_BINARY(operator+, "add")
LOGJOINT_RECORD_BINARY(operator-, "sub")
LOGJOINT_RECORD_BINARY(operator*, "mul")
LOGJOINT_RECORD_BINARY(operator/, "div")
LOGJOINT_RECORD_BINARY(less, "less")
LOGJOINT_RECORD_BINARY(join, "join")
LOGJOINT_RECORD_SIZED(cumulative_sum)
LOGJOINT_RECORD_SIZED(gram)
LOGJOINT_RECORD_SIZED(cholesky)

Recorded where(const Recorded& condition, const Recorded& a, const Recorded& b) {
  return Recorded::call("where", condition.value, a.value, b.value);
}

Recorded columns(const Recorded& x, const transforms::Positions& positions) {
  return Recorded::call("columns", x.value, positions);
}

using OptionalObject = std::optional<py::object>;

// Returns (value, terms of the log Jacobian) or, for the inverse, the linked value.
py::object record_transform(const py::function& record, bool inverse, const std::string& name,
                            std::size_t length, const py::object& input,
                            const OptionalObject& lower, const OptionalObject& upper) {
  const TransformKind kind = transform_kind(name);
  check_transform(kind, length, lower.has_value(), upper.has_value());
  Recorded::record = record;
  transforms::Bounds<Recorded> bounds;
  if (lower) bounds.lower.emplace(*lower);
  if (upper) bounds.upper.emplace(*upper);
  if (inverse) return transforms::inverse(kind, Recorded(input), length, bounds).value;
  const auto [x, terms] = transforms::forward(kind, Recorded(input), length, bounds);
  return py::make_tuple(x.value, terms.value);
}

using OptionalArray = std::optional<DoubleArray>;

std::size_t size_of(const py::array& array) { return static_cast<std::size_t>(array.size()); }

TransformBatch batch_of(TransformKind kind, const Extents& shape, std::size_t model_size,
                        const OptionalArray& lower, const OptionalArray& upper) {
  const std::size_t length = event_rank(kind) == 0 ? 1 : shape.back();
  check_transform(kind, length, lower.has_value(), upper.has_value());
  const std::size_t count = model_size / model_width(kind, length);
  const auto column = [count](const OptionalArray& bound) -> BoundColumn {
    if (!bound) return {};
    if (size_of(*bound) != 1 && size_of(*bound) != count) {
      throw py::value_error("expected one bound, or one for each value");
    }
    return {bound->data(), size_of(*bound) == 1 ? 0U : 1U};
  };
  return {kind, length, count, column(lower), column(upper)};
}

// `shape` is the result's. Its first `batch_rank` axes are kept in the log Jacobian.
py::tuple transform_forward(const std::string& name, const DoubleArray& linked,
                            const Extents& shape, std::size_t batch_rank,
                            const OptionalArray& lower, const OptionalArray& upper) {
  const TransformKind kind = transform_kind(name);
  if (batch_rank + (event_rank(kind) == 0 ? 0 : 1) > linked_shape(kind, shape).size()) {
    throw py::value_error("more batch axes than the shape has");
  }
  DoubleArray values(shape);
  const TransformBatch batch = batch_of(kind, shape, size_of(values), lower, upper);
  if (size_of(linked) != batch.count * linked_width(kind, batch.length)) {
    throw py::value_error("the linked values do not have the size that the shape needs");
  }
  DoubleArray log_jacobians(Extents(shape.data(), shape.data() + batch_rank));
  std::fill_n(log_jacobians.mutable_data(), log_jacobians.size(), 0.0);
  if (batch.count > 0) {
    batch_transforms().forward(batch, linked.data(), values.mutable_data(),
                               batch.count / size_of(log_jacobians), log_jacobians.mutable_data());
  }
  return py::make_tuple(values, log_jacobians);
}

DoubleArray transform_inverse(const std::string& name, const DoubleArray& values,
                              const OptionalArray& lower, const OptionalArray& upper) {
  const TransformKind kind = transform_kind(name);
  const Extents shape(values.shape(), values.shape() + values.ndim());
  DoubleArray linked(linked_shape(kind, shape));
  batch_transforms().inverse(batch_of(kind, shape, size_of(values), lower, upper), values.data(),
                             linked.mutable_data());
  return linked;
}

using Entries = std::vector<std::pair<std::string, Extents>>;

Layout layout_of(const Entries& entries) {
  Layout layout;
  for (const auto& [name, shape] : entries) layout.add(transform_kind(name), shape);
  return layout;
}

Entries entries_of(const Layout& layout) {
  Entries entries;
  for (const auto& variable : layout.variables()) {
    entries.emplace_back(name_of(variable.kind), variable.shape);
  }
  return entries;
}

py::tuple as_tuple(const Extents& shape) { return {py::cast(shape)}; }

void bind_layout(py::module_& module) {
  const auto of_variable = [](auto read) {
    return [read](const Layout& layout, std::size_t i) { return read(layout.variables().at(i)); };
  };
  py::class_<Layout>(module, "Layout", "Each variable's range in the flat vector, and its kind.")
      .def(py::init(&layout_of))
      .def(py::pickle([](const Layout& layout) { return std::tuple(entries_of(layout)); },
                      [](const std::tuple<Entries>& state) { return layout_of(get<0>(state)); }))
      .def_property_readonly("dimension", &Layout::dimension)
      .def("__len__", [](const Layout& layout) { return layout.variables().size(); })
      .def("variable_at", &Layout::variable_at)
      .def("kind", of_variable([](const auto& variable) { return name_of(variable.kind); }))
      .def("shape", of_variable([](const auto& variable) { return as_tuple(variable.shape); }))
      .def("linked_shape", of_variable([](const auto& variable) {
             return as_tuple(linked_shape(variable.kind, variable.shape));
           }))
      .def("range", of_variable([](const auto& variable) {
             return py::slice(py::int_(variable.begin), py::int_(variable.end), py::none());
           }));
}

const Binding kTransformsBinding([](py::module_& module) {
  module.def("record_transform", &record_transform);
  module.def("transform_forward", &transform_forward);
  module.def("transform_inverse", &transform_inverse);
  module.def("event_rank",
             [](const std::string& name) { return event_rank(transform_kind(name)); });
  module.def("linked_shape", [](const std::string& name, const Extents& shape) {
    return as_tuple(linked_shape(transform_kind(name), shape));
  });
  bind_layout(module);
});

}  // namespace
}  // namespace logjoint
