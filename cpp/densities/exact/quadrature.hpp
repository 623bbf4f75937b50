// Gaussian quadrature, for probabilities that have no closed form.
#pragma once

#include "densities/pieces.hpp"

namespace logjoint::densities {

// Gauss-Legendre rules of 12 and 24 points: the nodes above zero, with their weights.
inline constexpr std::array<std::array<Wide, 2>, 6> kShortRule{{
    {0.125233408511468915472L, 0.249147045813402785001L},
    {0.367831498998180193753L, 0.233492536538354808761L},
    {0.587317954286617447297L, 0.203167426723065921749L},
    {0.769902674194304687037L, 0.160078328543346226335L},
    {0.904117256370474856678L, 0.10693932599531843096L},
    {0.981560634246719250691L, 0.0471753363865118271946L},
}};
inline constexpr std::array<std::array<double, 2>, 12> kLongRule{{
    {0.06405689286260563, 0.12793819534675216},
    {0.1911188674736163, 0.1258374563468283},
    {0.3150426796961634, 0.12167047292780339},
    {0.4337935076260451, 0.1155056680537256},
    {0.5454214713888396, 0.10744427011596563},
    {0.6480936519369755, 0.09761865210411388},
    {0.7401241915785544, 0.08619016153195327},
    {0.820001985973903, 0.0733464814110803},
    {0.8864155270044011, 0.05929858491543678},
    {0.9382745520027328, 0.04427743881741981},
    {0.9747285559713095, 0.028531388628933663},
    {0.9951872199970213, 0.0123412297999872},
}};

// The integral over [start, start + width] of a function that is smooth there.
template <const auto& kRule = kShortRule, class T, class Function>
auto integrate_panel(const Function& function, T start, T width) {
  using Result = decltype(function(start));
  using Number = std::conditional_t<Scalar<T>, Wide, double>;
  const T half = width / 2.0;
  Result sum = 0.0;
  for (const auto& [node, weight] : kRule) {
    const T offset = static_cast<Number>(node) * half;
    const Result both = function(start + (half - offset)) + function(start + (half + offset));
    sum = sum + static_cast<Number>(weight) * both;
  }
  return sum * Result(half);
}

// The integral of exp(-s) function(s) from 0 up, for a function that is smooth from -3 up. These
// are the points of the Gauss-Laguerre rule of 24 that have any weight.
template <LaneType V, class Function>
V integrate_decay(const Function& function) {
  constexpr std::array<std::array<double, 2>, 18> kRule{{
      {0.05901985218150798, 0.14281197333478185},
      {0.31123914619848375, 0.2587741075174239},
      {0.7660969055459367, 0.2588067072728698},
      {1.4255975908036131, 0.18332268897777804},
      {2.2925620586321904, 0.0981662726299189},
      {3.3707742642089977, 0.040732478151408645},
      {4.665083703467171, 0.013226019405120156},
      {6.1815351187367655, 0.0033693490584783036},
      {7.927539247172152, 0.0006721625640935479},
      {9.912098015077706, 0.00010446121465927518},
      {12.146102711729766, 1.2544721977993332e-05},
      {14.642732289596674, 1.15131581273728e-06},
      {17.417992646508978, 7.96081295913363e-08},
      {20.491460082616424, 4.0728589875499996e-09},
      {23.887329848169735, 1.507008226292585e-10},
      {27.635937174332717, 3.917736515058451e-12},
      {31.776041352374722, 6.894181052958085e-14},
      {36.35840580165162, 7.819800382459448e-16},
  }};
  V sum = 0.0;
  for (const auto& [node, weight] : kRule) sum = sum + weight * function(V(node));
  return sum;
}

// The integral over [0, length] of a positive function that takes about `scale` to change near 0,
// and longer further out. Panels double in width until what they add is negligible.
template <Scalar T, class Function>
T integrate_outward(const Function& function, T length, Wide scale) {
  T sum = 0.0;
  for (Wide start = 0, width = scale;; start += width, width = start) {
    const bool last = !(length > start + width);
    const T panel = integrate_panel(function, T(start), last ? length - start : T(width));
    sum = sum + panel;
    if (last || !(panel > kWideEpsilon * sum)) return sum;
  }
}

}  // namespace logjoint::densities
