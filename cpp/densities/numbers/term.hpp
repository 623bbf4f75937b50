// The number type that records: a formula run on it leaves its steps, for the graph to optimise.
#pragma once

#include <array>
#include <concepts>
#include <initializer_list>

#include "densities/numbers/wide.hpp"
#include "math/special_functions.hpp"

namespace logjoint::densities {

// Comparisons give 0 or 1, as in the graph.
struct Term {
  int step = -1;  // absent

  Term() = default;
  template <std::convertible_to<Wide> Constant>
  Term(Constant constant) : Term(literal("constant", static_cast<double>(constant))) {}

  // These append to the running Recording of this thread.
  static Term literal(const char* op, double number);
  static Term apply(const char* op, std::initializer_list<Term> arguments);
  static Term formula(const char* name, std::initializer_list<Term> arguments);
  // Two conditions, either of which may be absent.
  static Term join(const char* op, Term a, Term b);

  friend Term operator+(Term a, Term b) { return apply("add", {a, b}); }
  friend Term operator-(Term a, Term b) { return apply("sub", {a, b}); }
  friend Term operator*(Term a, Term b) {
    return a.step == b.step ? apply("square", {a}) : apply("mul", {a, b});
  }
  friend Term operator/(Term a, Term b) { return apply("div", {a, b}); }
  friend Term operator-(Term a) { return apply("neg", {a}); }
  friend Term operator<(Term a, Term b) { return apply("less", {a, b}); }
  friend Term operator<=(Term a, Term b) { return apply("less_equal", {a, b}); }
  friend Term operator>(Term a, Term b) { return b < a; }
  friend Term operator>=(Term a, Term b) { return b <= a; }
  friend Term operator==(Term a, Term b) { return apply("equal", {a, b}); }
  friend Term operator!=(Term a, Term b) { return apply("not_equal", {a, b}); }
  friend Term operator&(Term a, Term b) { return join("mul", a, b); }
  friend Term operator|(Term a, Term b) { return join("maximum", a, b); }
  friend Term select(Term condition, Term a, Term b) { return apply("where", {condition, a, b}); }
  friend Term value_of(Term x) { return x; }
  friend Term with_slopes(Term value, Term x, Term by_x, Term y, Term by_y) {
    return apply("with_slopes", {value, x, by_x, y, by_y});
  }

#define LOGJOINT_RECORD(op) \
  friend Term op(Term x) { return apply(#op, {x}); }
  LOGJOINT_RECORD(abs)
  LOGJOINT_RECORD(floor)
  LOGJOINT_RECORD(sqrt)
  LOGJOINT_RECORD(exp)
  LOGJOINT_RECORD(expm1)
  LOGJOINT_RECORD(log)
  LOGJOINT_RECORD(log1p)
  LOGJOINT_RECORD(softplus)
  LOGJOINT_RECORD(expit)
  LOGJOINT_SPECIAL_FUNCTIONS(LOGJOINT_RECORD)
#undef LOGJOINT_RECORD
};

}  // namespace logjoint::densities
