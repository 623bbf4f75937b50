"""Sums over discrete states: of a few terms, and over every path of a Markov chain."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from logjoint.graph.node import Array, Node, Shape, apply, make
from logjoint.graph.op import OPS, Op, routine_op
from logjoint.graph.ops.movement import broadcast_to, reshape, rows, view, with_last_axis

_LOWEST: Any = np.finfo(float).min


def possible(log_weight: Node, is_guarded: bool = False) -> Node:
    """A log weight that is -inf where invalid parameters made it NaN.

    A guarded one passes no adjoint where it is -inf, as is needed where all the terms of a sum may
    be. This is an op of its own so that its comparison is made after formulas are spelt out.
    """
    return apply("possible", log_weight, attr=is_guarded)


def spelt_out_possible(node: Node, x: Node, is_exact: bool) -> Node:
    """In a fast program NaN means that accuracy was lost, so there it has to stay."""
    if is_exact:
        return apply("where", apply("less", -np.inf, x), x, -np.inf)
    return apply("where", apply("equal", x, -np.inf), -np.inf, x) if node.attr else x


OPS["possible"] = Op(
    "elementwise",
    lambda node, x: np.where(x > -np.inf, x, -np.inf),
    partial=lambda node, _: apply("less", -np.inf, node),
)


def log_add(terms: Sequence[Node]) -> Node:
    """log(sum(exp(term))) in elementwise ops alone, so that it fuses with what makes the terms."""
    if len(terms) <= 2:
        return reduce(lambda a, b: apply("logaddexp", a, b), terms)
    # Held above -inf without a comparison, which would keep the terms from being spelt out.
    shift = apply("stop_gradient", reduce(lambda a, b: apply("larger", b, a), terms, _LOWEST))
    return (
        apply("log", reduce(Node.__add__, [apply("exp", term - shift) for term in terms])) + shift
    )


def sum_over_paths(initial: Node, transitions: Node, emissions: Node) -> Node:
    """For each chain, the log of the summed weights of all its paths.

    The arguments are log weights, of shapes (states, chains), (from, to, 1 or length - 1, chains)
    and (states, length, chains), with a length of at least 2.
    """
    args, chains = (initial, transitions, emissions), emissions.shape[-1]
    if all(arg.is_constant for arg in args):
        return reshape(make("markov", args, (1, chains), ()), (chains,))
    return reshape(rows(_forward_backward(*args), 0, 1), (chains,))


def path_shares(initial: Node, transitions: Node, emissions: Node) -> tuple[Node, Node]:
    """The probabilities of the moves and of the states, shaped like their log weights."""
    return _shares(_forward_backward(initial, transitions, emissions), transitions, emissions)


def _forward_backward(initial: Node, transitions: Node, emissions: Node) -> Node:
    states, length, chains = emissions.shape
    height = 1 + states * (states * transitions.shape[2] + length)
    return make("markov", (initial, transitions, emissions), (height, chains), ())


def _shares(node: Node, transitions: Node, emissions: Node) -> tuple[Node, Node]:
    middle = node.shape[0] - emissions.shape[0] * emissions.shape[1]
    return (
        reshape(rows(node, 1, middle), transitions.shape),
        reshape(rows(node, middle, node.shape[0]), emissions.shape),
    )


def _derivative(node: Node, adjoint: Node, position: int) -> Node:
    moves, states = _shares(node, *node.args[1:])
    if position == 0:
        states = view(states, lambda shares: shares[:, 0])
    weights = reshape(rows(adjoint, 0, 1), node.shape[1:])
    return apply("weigh", weights, moves if position == 1 else states)


def _batch(node: Node, args: Sequence[Node], flags: Sequence[bool], length: int) -> Node:
    chains = node.shape[-1] * length
    wide = [with_last_axis(arg, flag, length) for arg, flag in zip(args, flags, strict=True)]
    merged = tuple(reshape(arg, (*arg.shape[:-2], chains)) for arg in wide)
    return reshape(make("markov", merged, (node.shape[0], chains), ()), (*node.shape, length))


def walk(first: Node, moves: Node, chances: Node) -> Node:
    """Random paths, shaped like `chances`, which holds a uniform number for each step.

    The weights broadcast to (..., states) and (..., 1 or length - 1, from, to).
    """
    batch = chances.shape[:-1]
    weights = (broadcast_to(x, batch + x.shape[-rank:]) for x, rank in ((first, 1), (moves, 3)))
    return make("walk", (*weights, chances), chances.shape, ())


routine_op("markov", _derivative, _batch)
routine_op("walk", None)


def draw_categories(rng: np.random.Generator, shape: Shape, weights: Array) -> Array:
    """Positions along the last axis, in proportion to the weights. NaN if they have no total."""
    ends = np.cumsum(weights, axis=-1)
    points = rng.random(shape) * ends[..., -1]
    if ends.ndim == 1:
        passed = np.searchsorted(ends[:-1], points, side="right")
    else:
        passed = (ends[..., :-1] <= points[..., None]).sum(axis=-1)
    return np.where(ends[..., -1] > 0, passed, np.nan)
