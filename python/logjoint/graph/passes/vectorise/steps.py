"""Describes each step of a chain with no reference to its place in the chain."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, NamedTuple

from logjoint.graph.node import Shape
from logjoint.graph.passes.vectorise.chains import Chain
from logjoint.graph.passes.vectorise.table import LARGEST_ROW, Table

_MOST_CARRIED = 64
_LONGEST_HEAD = 4


class Code(NamedTuple):
    """One step. It numbers its values: the carried ones, then its inputs and ops as they come."""

    carried: tuple[Shape, ...]
    # For an op, its name, attribute, shape and arguments. For an input, its shape and, if it is
    # too large to stack, its family.
    lines: tuple[tuple[Any, ...], ...]
    results: tuple[int, ...]


class Step(NamedTuple):
    code: int
    before: list[int]  # the nodes carried in
    inputs: list[int]
    after: list[int]


def describe(table: Table, chain: Chain, numbers: dict[Code, int]) -> Iterator[Step]:
    nodes, args, inside = table.nodes, table.args, chain.nodes
    bodies, last_use = _bodies(table, chain)
    before = [x for x in bodies[0] if last_use[x] > 0]
    for t, body in enumerate(bodies[1:], 1):
        if len(before) > _MOST_CARRIED:
            return
        values = {x: k for k, x in enumerate(before)}
        lines: list[tuple[Any, ...]] = []
        inputs = []
        for number in body:
            operands = []
            for arg in args[number]:
                if arg in inside:
                    operands.append(values[arg])
                else:
                    operands.append(len(before) + len(lines))
                    lines.append(
                        (nodes[arg].shape, nodes[arg].size > LARGEST_ROW and table.family[arg])
                    )
                    inputs.append(arg)
            values[number] = len(before) + len(lines)
            node = nodes[number]
            lines.append((node.op, node.attr, node.shape, tuple(operands)))
        after = [x for x in values if last_use[x] > t]
        carried = tuple([nodes[x].shape for x in before])
        code = Code(carried, tuple(lines), tuple([values[x] for x in after]))
        yield Step(numbers.setdefault(code, len(numbers)), before, inputs, after)
        before = after


def _bodies(table: Table, chain: Chain) -> tuple[list[list[int]], dict[int, int]]:
    """The nodes of each step in order, and for each node the last step that uses it."""
    args, inside, depth = table.args, chain.nodes, table.depth
    bodies: list[list[int]] = []
    last_use: dict[int, int] = {}
    for t, end in enumerate(chain.ends):
        body, stack = [], [(end, iter(args[end]))]
        while stack:
            for arg in stack[-1][1]:
                if arg in inside:
                    new, last_use[arg] = arg not in last_use, t
                    if new:
                        stack.append((arg, iter(args[arg])))
                        break
            else:
                body.append(stack.pop()[0])
        last_use[end] = t + 1
        bodies.append(body)
    carried = _carried(table, bodies, last_use)
    if carried <= len(bodies):
        return bodies, last_use
    # Values that advance together carry less if each joins the step that ends at its depth.
    level, reached = [list[int]() for _ in bodies], [depth[end] for end in chain.ends]
    for t, body in enumerate(bodies):
        for x in body:
            level[bisect_left(reached, depth[x], hi=t)].append(x)
    uses = {arg: t for t, body in enumerate(level) for x in body for arg in args[x]}
    uses[chain.ends[-1]] = len(level)
    is_less = _carried(table, level, uses) < carried - len(bodies) // 2
    return (level, uses) if is_less else (bodies, last_use)


def _carried(table: Table, bodies: list[list[int]], last_use: dict[int, int]) -> int:
    """How many elements pass from one step to the next, over all the steps."""
    nodes = table.nodes
    return sum((last_use[x] - t) * nodes[x].size for t, body in enumerate(bodies) for x in body)


def with_head(table: Table, run: list[Step], code: Code) -> list[Step]:
    """The run with the like steps before it, whose roles differ as they are near the start."""
    for _ in range(_LONGEST_HEAD):
        if not (step := _step_before(table, run[0], code)):
            break
        run = [step, *run]
    return run


def _step_before(table: Table, step: Step, code: Code) -> Step | None:
    """Matches the code, from its results back, against the nodes that a step is given."""
    count, values = len(code.carried), dict(zip(code.results, step.before, strict=False))
    if len(code.results) != count:
        return None
    inputs = []
    for place, line in reversed(list(enumerate(code.lines, count))):
        if place not in values:
            return None
        node = table.nodes[values[place]]
        if len(line) == 2:
            inputs.append(values[place])
            is_match = line == (node.shape, False)
        else:
            operands = zip(line[3], table.args[values[place]], strict=True)
            is_match = line[:3] == (node.op, node.attr, node.shape) and all(
                values.setdefault(k, arg) == arg for k, arg in operands
            )
        if not is_match:
            return None
    before = [values[k] for k in range(count) if k in values]
    is_whole = tuple(table.nodes[x].shape for x in before) == code.carried
    return Step(step.code, before, inputs[::-1], step.before) if is_whole else None
