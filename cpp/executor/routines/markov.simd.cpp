// The log of the sum over all paths of some Markov chains, with its gradient.
//
// Inputs are log weights, which need not be normalised: initial (states, chains), transitions
// (from, to, 1 or length - 1, chains) and emissions (states, length, chains), with a length of at
// least 2. The output is one total for each chain and then, if it has the room, the gradients by
// the transitions and by the emissions.
#include "executor/routine.hpp"
#include "executor/routines/forward_backward.hpp"

namespace logjoint {
namespace {

using markov::Block;
using markov::forward_backward;
using markov::Index;

Index plan(const Signature& signature) {
  if (signature.inputs.size() != 3 || !signature.options.empty()) return kDoesNotFit;
  const Shape initial = signature.inputs[0];
  const Shape transitions = signature.inputs[1];
  const Shape emissions = signature.inputs[2];
  if (transitions.size() != 4 || emissions.size() != 3) return kDoesNotFit;
  const Index states = emissions[0], length = emissions[1], chains = emissions[2];
  const Index moves = transitions[2];
  const Index outputs = size_of(signature.output);
  const bool fits =
      states > 0 && length > 1 && (moves == 1 || moves == length - 1) &&
      std::ranges::equal(initial, std::array{states, chains}) &&
      std::ranges::equal(transitions, std::array{states, states, moves, chains}) &&
      (outputs == chains || outputs == chains + size_of(transitions) + size_of(emissions));
  if (!fits) return kDoesNotFit;
  return chains == 0 ? 0 : markov::scratch_size(states, length, moves, chains == 1 ? 1 : kWidth);
}

template <class Chains>
void run_block(const Block& block, double* scratch) {
  using markov::Scaled;
  const auto scaled = block.states == 2   ? forward_backward<Scaled, Chains, 2>
                      : block.states == 3 ? forward_backward<Scaled, Chains, 3>
                      : block.states == 4 ? forward_backward<Scaled, Chains, 4>
                                          : forward_backward<Scaled, Chains, 0>;
  if (!scaled(block, scratch)) forward_backward<markov::Logs<Chains>, Chains, 0>(block, scratch);
}

void run(const Signature& signature, const double* const* inputs, double* output, double* scratch) {
  const Shape shape = signature.inputs[2];
  const Index chains = shape[2];
  const bool with_gradient = size_of(signature.output) > chains;
  for (Index first = 0; first < chains; first += kWidth) {
    double* move_shares = with_gradient ? output + chains + first : nullptr;
    const Block block{
        .states = shape[0],
        .length = shape[1],
        .moves = signature.inputs[1][2],
        .chains = chains,
        .count = static_cast<int>(std::min<Index>(kWidth, chains - first)),
        .initial = inputs[0] + first,
        .transitions = inputs[1] + first,
        .emissions = inputs[2] + first,
        .total = output + first,
        .move_shares = move_shares,
        .state_shares = with_gradient ? move_shares + size_of(signature.inputs[1]) : nullptr};
    if (chains == 1) {
      run_block<markov::OneChain>(block, scratch);
    } else {
      run_block<markov::ManyChains>(block, scratch);
    }
  }
}

}  // namespace

extern constinit const Routine kMarkov{"markov", plan, run};

}  // namespace logjoint
