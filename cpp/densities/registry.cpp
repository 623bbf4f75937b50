#include "densities/registry.hpp"

#include "densities/lane_loops.hpp"
#include "densities/list.hpp"

namespace logjoint::densities {
namespace {

template <class F, Scalar T>
T exact_at(const T* arguments) {
  if constexpr (requires { F::exact_at(arguments); }) {
    return F::exact_at(arguments);
  } else {
    return unpack<F::kArity>(arguments, [](auto... each) { return exact_value<F>(each...); });
  }
}

[[gnu::noinline]] double run_exact(Wide (*exact)(const Wide*), int arity, const double* point) {
  std::array<Wide, kMaxFormulaArity> arguments;
  for (int i = 0; i < arity; ++i) arguments[i] = point[i];
  return static_cast<double>(exact(arguments.data()));
}

// An impossible point adds nothing to a gradient.
[[gnu::noinline]] double run_exact(WideDual (*exact)(const WideDual*), int arity,
                                   const double* point, int position) {
  std::array<WideDual, kMaxFormulaArity> arguments;
  for (int i = 0; i < arity; ++i) arguments[i] = {point[i], i == position ? 1.0L : 0.0L};
  const WideDual result = exact(arguments.data());
  if (is_nan(result)) return kNaN;
  return result.value == -kInfinity ? 0.0 : static_cast<double>(result.slope);
}

[[gnu::noinline]] Recording record(Terms<Term> (*terms_of)(const Term*), int arity) {
  Recording& recording = running_recording();
  recording = {};
  std::array<Term, kMaxFormulaArity> arguments;
  for (int i = 0; i < arity; ++i) arguments[i] = Term::literal("argument", i);
  const Terms<Term> terms = terms_of(arguments.data());
  recording.terms = terms.sum.step;
  if (terms.trusted.step >= 0) recording.trusted = terms.trusted.step;
  if (terms.outside.step >= 0) recording.outside = terms.outside.step;
  return std::move(recording);
}

[[gnu::noinline]] void run_value(const Job& job, const Strided* arguments, double* out,
                                 std::size_t count) {
  formula_loops().value(job, arguments, out, count);
}

[[gnu::noinline]] void run_partials(const Job& job, const Strided* arguments, double* const* out,
                                    std::size_t count) {
  formula_loops().partials(job, arguments, out, count);
}

template <class F>
constexpr auto full_name() {
  std::array<char, 40> name{};
  std::size_t length = 0;
  for (const char* letter = F::kName; *letter != 0; ++letter) name[length++] = *letter;
  if constexpr (requires { F::kSuffix; }) {
    for (const char* letter = F::kSuffix; *letter != 0; ++letter) name[length++] = *letter;
  }
  name[length] = 0;
  return name;
}

template <int Index, class F = typename Listed<Index>::Definition>
struct Registered {
  static_assert(F::kArity <= kMaxFormulaArity);
  static constexpr auto kName = full_name<F>();
  static constexpr Job kJob{
      Index, F::kArity,
      [](const double* point) { return run_exact(exact_at<F, Wide>, F::kArity, point); },
      [](const double* point, int position) {
        return run_exact(exact_at<F, WideDual>, F::kArity, point, position);
      }};

  static void value(const Strided* arguments, double* out, std::size_t count) {
    run_value(kJob, arguments, out, count);
  }
  static void partials(const Strided* arguments, double* const* out, std::size_t count) {
    run_partials(kJob, arguments, out, count);
  }

  static constexpr Entry entry() {
    Entry entry{{kName.data(), F::kArity, value, partials}, &kJob, nullptr, {}};
    if constexpr (HasTerms<F, Term> && !requires { F::kOpaque; }) {
      entry.record = [] { return record(terms_at<F, Term>, F::kArity); };
    }
    if constexpr (requires { F::kParameters; }) entry.parameters = F::kParameters;
    return entry;
  }
};

constexpr auto kEntries = []<int... I>(std::integer_sequence<int, I...>) {
  return std::array{Registered<I>::entry()...};
}(std::make_integer_sequence<int, kFormulaCount>());

}  // namespace

std::span<const Entry> all_entries() { return kEntries; }

const Entry* find_entry(std::string_view name) {
  for (const Entry& entry : kEntries) {
    if (name == entry.formula.name) return &entry;
  }
  return nullptr;
}

}  // namespace logjoint::densities

const logjoint::Formula* logjoint::find_formula(std::string_view name) {
  const densities::Entry* entry = densities::find_entry(name);
  return entry != nullptr ? &entry->formula : nullptr;
}
