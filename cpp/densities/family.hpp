// How one struct gives a scalar family all its formulas.
//
// A family derives from Continuous or Discrete, and has kName, kParameters (a Domain each) and:
//   support(parameters...)                 unless it is the whole line, or the counts
//   logpdf(x, parameters...)               the terms
//   large_logpdf(x, parameters...)         optional terms for large counts: see LargeLogpdf
//   stable_logpdf(x, parameters...)        optional: for lanes whose shapes are too large for those
//   exact_logpdf(x, parameters...)         where extended precision does not mend the terms
//   tail(side, x, parameters...)           the terms of the log of P(X <= x) or P(X > x)
//   looped_tail(side, x, parameters...)    the same from a series: on lanes, but not for the graph
//   exact_tail(side, x, parameters...)     it needs at least one of these three
//   kQuickerSide                           if the upper tail takes less work than the lower
//   exact_log_mass(lower, upper, ...)      optional: for a density with a deep trough
// The exact ones see only valid parameters and a finite x of the support. One that is absent is
// taken from the line above it.
#pragma once

#include <algorithm>

#include "densities/domain.hpp"
#include "densities/exact/truncated.hpp"
#include "densities/lane_tails.hpp"
#include "densities/large_counts.hpp"
#include "densities/numbers/difference.hpp"

namespace logjoint::densities {

template <class T>
struct Range {
  std::optional<T> lower = {};
  std::optional<T> upper = {};
};

struct Continuous {
  static constexpr bool kDiscrete = false;
  static constexpr Side kQuickerSide = Side::lower;
  template <class T>
  static Range<T> support(T /*first*/, auto... /*parameters*/) {
    return {};
  }
};

struct OnHalfLine : Continuous {
  template <class T>
  static Range<T> support(T /*first*/, auto... /*parameters*/) {
    return {.lower = T(0.0)};
  }
};

struct Discrete : OnHalfLine {
  static constexpr bool kDiscrete = true;
};

// For a symmetric law, the point whose lower tail is the given tail at z.
template <class T>
T toward(Side side, T z) {
  return side == Side::lower ? z : -z;
}

template <class T>
T tail_from_survival(Side side, T log_survival) {
  return side == Side::upper ? log_survival : log1mexp(log_survival);
}

// Adds count * log(rate). A rate of exactly zero is ordinary (no exposure, an unoccupied site), so
// it must not leave the terms. The graph drops these tests where it can prove the rate positive.
template <class T>
Terms<T> with_events(Terms<T> terms, T count, T rate) {
  terms.sum = terms.sum + count * log(select(rate > 0.0, rate, T(1.0)));
  terms.require(rate >= 0.0);
  terms.exclude((rate <= 0.0) & (count > 0.0));
  return terms;
}

template <class Family, class T>
concept HasLoopedTail = !std::same_as<T, Term> && requires { &Family::template looped_tail<T>; };

template <class Family, class T>
concept HasTailTerms = HasLoopedTail<Family, T> || requires { &Family::template tail<T>; };

template <class Family, class T>
Terms<T> tail_terms(Side side, T x, auto... parameters) {
  if constexpr (HasLoopedTail<Family, T>) {
    return {Family::looped_tail(side, x, parameters...)};
  } else {
    return Family::tail(side, x, parameters...);
  }
}

template <class Family, Scalar T>
Law<T> law_of(const T* parameters) {
  static constexpr std::size_t kCount = Family::kParameters.size();
  const auto logpdf = [](T x, const T* given) {
    return unpack<kCount>(given, [x](auto... each) {
      if constexpr (requires { Family::exact_logpdf(x, each...); }) {
        return Family::exact_logpdf(x, each...);
      } else {
        return Family::logpdf(x, each...).sum;
      }
    });
  };
  const auto tail = [](Side side, T x, const T* given) {
    return unpack<kCount>(given, [side, x](auto... each) {
      if constexpr (requires { Family::exact_tail(side, x, each...); }) {
        return Family::exact_tail(side, x, each...);
      } else {
        return tail_terms<Family>(side, x, each...).sum;
      }
    });
  };
  const auto change = [](T x, T step, const T* given) {
    // The terms have no limit at an infinite parameter, but are as good as there long before.
    const auto fixed = [](T each) {
      return Difference<T>(each == kInfinity ? T(1e300) : each, 0.0);
    };
    return unpack<kCount>(given, [&](auto... each) {
      return Family::logpdf(Difference<T>(x, step), fixed(each)...).sum.change;
    });
  };
  const auto range =
      unpack<kCount>(parameters, [](auto... each) { return Family::support(value_of(each)...); });
  const Wide lowest = range.lower.value_or(-kInfinity);
  const Wide highest = range.upper.value_or(kInfinity);
  bool valid = Family::kDiscrete ? lowest <= highest : lowest < highest;
  for (std::size_t i = 0; i < kCount; ++i) {
    valid = valid && Family::kParameters[i].contains(static_cast<double>(value_of(parameters[i])));
  }
  Law<T> law{parameters, logpdf, tail, change, lowest, highest, Family::kDiscrete, valid};
  if constexpr (requires { &Family::template exact_log_mass<T>; }) {
    law.mass_inside = [](T lower, T upper, const T* given) {
      return unpack<kCount>(
          given, [&](auto... each) { return Family::exact_log_mass(lower, upper, each...); });
    };
  }
  return law;
}

// A family's formula takes kPoints arguments of its own, then the parameters.
template <class Family, int kPoints>
struct FamilyFormula {
  static constexpr const char* kName = Family::kName;
  static constexpr auto kParameters = Family::kParameters;
  static constexpr int kArity = kPoints + static_cast<int>(kParameters.size());
};

template <class Family>
struct Logpdf : FamilyFormula<Family, 1> {
  static constexpr const char* kSuffix = ".logpdf";

  template <class T>
  static Terms<T> terms(T x, auto... parameters) {
    Terms<T> result = Family::logpdf(x, parameters...);
    if constexpr (!std::same_as<T, Term> && requires { &Family::template stable_logpdf<T>; }) {
      if (in_any_lane(~result.trusted)) {
        const Terms<T> stable = Family::stable_logpdf(x, parameters...);
        result.sum = select(result.trusted, result.sum, stable.sum);
        result.trusted = result.trusted | stable.trusted;
      }
    }
    return on_support(result, x, parameters...);
  }

  template <class T>
  static Terms<T> on_support(Terms<T> terms, T x, auto... parameters) {
    const Range<T> range = Family::support(parameters...);
    if (range.lower) terms.exclude(x < *range.lower);
    if (range.upper) terms.exclude(x > *range.upper);
    if constexpr (Family::kDiscrete) terms.exclude(floor(x) < x);
    return terms;
  }

  template <Scalar T>
  static T exact_at(const T* arguments) {
    return law_of<Family>(arguments + 1).logpdf(arguments[0]);
  }
};

// The same function with dearer terms, which stay accurate for counts beyond kLarge.
template <class Family>
struct LargeLogpdf : Logpdf<Family> {
  static constexpr const char* kSuffix = ".large_logpdf";

  template <class T>
  static Terms<T> terms(T x, auto... parameters) {
    Terms<T> result = Family::large_logpdf(x, parameters...);
    result.require(x < 1e10);
    return Logpdf<Family>::on_support(result, x, parameters...);
  }
};

template <class T>
void require_within(Terms<T>& terms, T x, const Domain& domain) {
  terms.require(x > std::max(domain.lower + 1 / kModerate, -kModerate));
  terms.require(x < std::min(domain.upper, kModerate));
  if (domain.whole) terms.require(x == floor(x));
}

// Whether the tail at x holds the whole support, as it does at a bound that some rows lack.
template <class Family, class T>
auto holds_all(Side side, T x, const Range<T>& range) {
  if (side == Side::lower) return x >= range.upper.value_or(kInfinity);
  const T lowest = range.lower.value_or(-kInfinity);
  return Family::kDiscrete ? x < lowest : x <= lowest;
}

template <class Family, class T>
T some_point_of(const Range<T>& range) {
  if (!range.lower) return T(0.0);
  if (Family::kDiscrete) return *range.lower;
  return range.upper ? 0.5 * (*range.lower + *range.upper) : 2.0 * *range.lower + 1.0;
}

template <class Family, Side kSide>
struct LogTail : FamilyFormula<Family, 1> {
  static constexpr const char* kSuffix = kSide == Side::lower ? ".logcdf" : ".logsf";

  template <class T>
    requires HasTailTerms<Family, T>
  static Terms<T> terms(T x, auto... parameters) {
    const Range<T> range = Family::support(parameters...);
    const auto is_empty = holds_all<Family>(opposite(kSide), x, range);
    const auto is_known = holds_all<Family>(kSide, x, range) | is_empty;
    x = select(is_known, some_point_of<Family>(range), Family::kDiscrete ? floor(x) : x);
    Terms<T> result = tail_terms<Family>(kSide, x, parameters...);
    result.sum = select(is_known, T(0.0), result.sum);
    result.exclude(is_empty);
    const T lowest = range.lower.value_or(-kModerate);
    result.require(Family::kDiscrete ? x >= lowest : x > lowest + 1 / kModerate);
    result.require(x < range.upper.value_or(kModerate));
    std::size_t position = 0;
    (require_within(result, parameters, Family::kParameters[position++]), ...);
    return result;
  }

  template <Scalar T>
  static T exact_at(const T* arguments) {
    return law_of<Family>(arguments + 1).log_tail(kSide, arguments[0]);
  }
};

template <class Family>
struct LogMass : FamilyFormula<Family, 2> {
  static constexpr const char* kSuffix = ".log_mass";
  static constexpr double kLogOfNothing = -800;

  // One tail serves on both sides of the median: its log keeps its relative precision near 0.
  template <class T>
    requires(HasLoopedTail<Family, T> || (HasTailTerms<Family, T> && !Family::kDiscrete))
  static Terms<T> terms(T lower, T upper, auto... parameters) {
    constexpr Side kSide = Family::kQuickerSide;
    using Tail = LogTail<Family, kSide>;
    if constexpr (Family::kDiscrete) lower = -floor(-lower) - 1.0;
    const T inner = kSide == Side::lower ? lower : upper;
    const auto is_open = holds_all<Family>(opposite(kSide), inner, Family::support(parameters...));
    const T any_end = select(is_open, toward(kSide, T(kInfinity)), inner);
    const Terms<T> part = Tail::terms(any_end, parameters...);
    const Terms<T> whole = Tail::terms(kSide == Side::lower ? upper : lower, parameters...);
    const T gap = select(is_open, T(kLogOfNothing), part.sum - whole.sum);
    Terms<T> result{whole.sum + log1mexp(gap), part.trusted, whole.outside};
    result.require(whole.trusted);
    result.require(gap < 1e-3 * part.sum - 1e-280);
    return result;
  }

  template <Scalar T>
  static T exact_at(const T* arguments) {
    return law_of<Family>(arguments + 2).log_mass(arguments[0], arguments[1]);
  }
};

// (x, lower, upper, parameters...): the truncated density, for an x within the bounds.
template <class Family>
struct LogpdfBetween : FamilyFormula<Family, 3> {
  static constexpr const char* kSuffix = ".logpdf_between";

  template <Scalar T>
  static T exact_at(const T* arguments) {
    return logpdf_between(law_of<Family>(arguments + 3), arguments[0], arguments[1], arguments[2]);
  }
};

// (probability, lower, upper, parameters...)
template <class Family>
struct Quantile : FamilyFormula<Family, 3> {
  static constexpr const char* kSuffix = ".quantile";

  template <Scalar T>
  static T exact_at(const T* arguments) {
    return quantile_between(law_of<Family>(arguments + 3), arguments[0], arguments[1],
                            arguments[2]);
  }
};

#define LOGJOINT_FAMILY(Family)                   \
  LOGJOINT_FORMULA(Logpdf<Family>);               \
  LOGJOINT_FORMULA(LogTail<Family, Side::lower>); \
  LOGJOINT_FORMULA(LogTail<Family, Side::upper>); \
  LOGJOINT_FORMULA(LogMass<Family>);              \
  LOGJOINT_FORMULA(LogpdfBetween<Family>);        \
  LOGJOINT_FORMULA(Quantile<Family>)

}  // namespace logjoint::densities
