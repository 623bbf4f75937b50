// Products of gamma functions and powers, arranged so that huge arguments do not cancel.
// The deviance and Stirling's error are those of Loader's saddle-point form of the binomial.
#pragma once

#include "densities/pieces.hpp"

namespace logjoint::densities {

// A probability and its complement. The logarithms stay finite where these underflow.
template <class T>
struct Split {
  T p, q, log_p, log_q;

  static Split from_probability(T p) { return {p, 1.0 - p, log(p), log1p(-p)}; }
  static Split from_logit(T x) { return {expit(x), expit(-x), -softplus(-x), -softplus(x)}; }
  // p = part / (part + rest)
  static Split from_weights(T part, T rest) {
    return {part / (part + rest), rest / (part + rest), -log1p(rest / part), -log1p(part / rest)};
  }
  Split flipped() const { return {q, p, log_q, log_p}; }
};

// lgamma(x + step) - lgamma(x), to full relative precision however small the step.
template <Scalar T>
T log_rising(T x, T step);

template <Scalar T>
T log_beta(T a, T b);

// log(x^a exp(-x) / gamma(a))
template <Scalar T>
T log_gamma_kernel(T a, T x, T log_x);

// log(p^a q^b / beta(a, b))
template <Scalar T>
T log_beta_kernel(T a, T b, const Split<T>& split);

// The same, where the excess of a over (a + b) p is known more exactly than from those.
template <Scalar T>
T log_beta_kernel(T a, T b, const Split<T>& split, T excess);

template <Scalar T>
T log_binomial_mass(T successes, T trials, const Split<T>& split);

template <Scalar T>
T log_beta_binomial_mass(T successes, T trials, T alpha, T beta);

}  // namespace logjoint::densities
