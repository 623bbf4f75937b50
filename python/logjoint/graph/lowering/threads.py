"""Cuts large loops and calls into turns that threads may share.

Steps that hand rows on to each other form a chain, and share their turns. What one leaves is then
still in the cache for the next, as a design matrix is for its second product.
"""

from collections.abc import Iterable
from typing import NamedTuple

from logjoint.graph.lowering.cuts import Cut, Touch, cut_of, touches_of
from logjoint.graph.lowering.explain import step_cost
from logjoint.graph.lowering.program import PANEL, Buffer, Program, Step
from logjoint.graph.lowering.turns import Turns

_LEAST_COST = 10_000  # of a step that is cut or starts a chain, in estimated nanoseconds
_MOST_STEPS_SEARCHED = 32


class _Chain(NamedTuple):
    """With the other steps that lay among its own, moved to either side."""

    before: list[Step]
    cuts: list[Cut]
    after: list[Step]


def split_large_steps(program: Program) -> Program:
    return program._replace(steps=_split(program.steps, program.buffers))


def _split(whole: list[Step], buffers: list[Buffer]) -> list[Step]:
    steps, ahead = list[Step](), whole[::-1]
    while ahead:
        step = ahead.pop()
        if step_cost(step) < _LEAST_COST or (cut := cut_of(step, buffers)) is None:
            steps.append(step)
            continue
        before, cuts, after = _chain_from(cut, ahead[: -_MOST_STEPS_SEARCHED - 1 : -1], buffers)
        if len(cuts) > 1 and (turns := _shared_turns(cuts, buffers)).count:
            steps += _split(before, buffers) + _in_turns(cuts, turns)
            passed = len(before) + len(cuts) - 1 + len(after)
            ahead[-passed:] = after[::-1]
        else:
            turns = Turns(buffers, cut.rows, cut.unit, cut.cost_alone, cut.sums)
            steps += _in_turns([cut], turns) if turns.count else [step]
    return steps


def _chain_from(first: Cut, following: list[Step], buffers: list[Buffer]) -> _Chain:
    before, cuts, after = list[Step](), [first], list[Step]()
    longest = _Chain([], [first], [])
    in_chain, in_after = set(first.touches()), set[Touch]()
    for step in following:
        cut = cut_of(step, buffers)
        if (touches := cut.touches() if cut else touches_of(step)) is None:
            break
        waits = bool(_clashes(touches, in_after))
        if not waits and not (clashes := _clashes(touches, in_chain)):
            before.append(step)
        elif not waits and cut and _may_join(cut, cuts, clashes):
            cuts.append(cut)
            in_chain.update(touches)
            longest = _Chain(before.copy(), cuts.copy(), after.copy())
        else:
            after.append(step)
            in_after.update(touches)
    return longest


def _clashes(later: Iterable[Touch], earlier: Iterable[Touch]) -> list[tuple[Touch, Touch]]:
    """The pairs whose order matters."""
    by_buffer: dict[int, list[Touch]] = {}
    for touch in earlier:
        by_buffer.setdefault(touch.buffer, []).append(touch)
    pairs = ((a, b) for a in later for b in by_buffer.get(a.buffer, ()))
    return [(a, b) for a, b in pairs if not a.kind == b.kind == "read"]


def _may_join(cut: Cut, cuts: list[Cut], clashes: list[tuple[Touch, Touch]]) -> bool:
    """Whether each turn needs only its own rows. Sums over rows follow the turns, in order."""
    lengths = [each.rows for each in (*cuts, cut)]
    are_in_step = all(length % min(lengths) == 0 for length in lengths)
    return are_in_step and all(
        a.kind == b.kind == "sum" or (a.run is not None and a.run == b.run) for a, b in clashes
    )


def _shared_turns(cuts: list[Cut], buffers: list[Buffer]) -> Turns:
    rows, unit = min(cut.rows for cut in cuts), max(min(cut.unit for cut in cuts), PANEL)
    cost = sum(cut.cost for cut in cuts)
    # Each step's own work must pay for its sums.
    return Turns(buffers, rows, unit, cost, max(cut.sums * cost / cut.cost for cut in cuts))


def _in_turns(cuts: list[Cut], turns: Turns) -> list[Step]:
    pieces = [cut.pieces(turns) for cut in cuts]
    return [
        *(loop for each in pieces for loop in each.before),
        turns.repeat([each.turn for each in pieces]),
        *(each.rest for each in pieces if turns.left),
        *(loop for each in pieces for loop in each.after),
    ]
