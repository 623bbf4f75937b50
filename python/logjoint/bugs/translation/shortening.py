"""Cuts the loops of a huge statement down to what shows whether it recurs for too many steps."""

from dataclasses import replace
from math import prod

from logjoint.bugs.language.syntax import Call, Loop, Number, Relation
from logjoint.bugs.limits import MAX_NODES, MAX_STEPS
from logjoint.bugs.translation.resolver import Resolver

_MOST_TURNS = MAX_STEPS + MAX_STEPS // 10


def shortened(resolver: Resolver, relation: Relation) -> Relation:
    """With the start of its longest loop, and one turn of each other; or itself, if not huge."""
    lengths: list[int] = []
    first_turn: tuple[Loop, ...] = ()
    for loop in relation.loops:
        scope = resolver.expand(first_turn)
        if not (isinstance(loop.values, Call) and loop.values.name == ":" and scope.count):
            return relation
        first, last = (resolver.whole_number(x, scope, "a range") for x in loop.values.arguments)
        lengths.append(max(int((last - first).max()) + 1, 0))
        first_turn += (_first_turns(loop, 1),)
    if not 2 * _MOST_TURNS < prod(lengths) <= MAX_NODES:
        return relation
    loops, longest = list(first_turn), lengths.index(max(lengths))
    loops[longest] = _first_turns(relation.loops[longest], _MOST_TURNS)
    return replace(relation, loops=tuple(loops))


def _first_turns(loop: Loop, count: int) -> Loop:
    assert isinstance(loop.values, Call)
    (first, last), at = loop.values.arguments, loop.values.position
    end = Call("min", (last, Call("+", (first, Number(count - 1.0, at)), at)), at)
    return replace(loop, values=Call(":", (first, end), at))
