"""Describes each step of a chain with no reference to its place in the chain."""

from typing import Any, NamedTuple

import numpy as np

from logjoint import _core
from logjoint.graph.node import Array, Shape
from logjoint.graph.passes.vectorise.chains import Chain
from logjoint.graph.passes.vectorise.table import Table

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


def describe(table: Table, chain: Chain, numbers: dict[Code, int]) -> list[Step]:
    """All but the first step, which only leads up to the first end. Adds to `numbers`."""
    codes, steps = _core.describe_steps(
        table.native, *_bodies(table, chain), len(chain.ends), _MOST_CARRIED
    )
    known = [-1, *(numbers.setdefault(Code(*code), len(numbers)) for code in codes[1:])]
    return [Step(known[code], before, inputs, after) for code, before, inputs, after in steps[1:]]


def _bodies(table: Table, chain: Chain) -> tuple[Array, Array, Array]:
    """The nodes in order, with the step of each and the last step that uses it."""

    def with_last_uses(nodes: Array, steps: Array) -> tuple[Array, Array, Array]:
        last_uses = _core.last_uses(table.native, nodes, steps)
        return nodes, steps, np.where(nodes == chain.ends[-1], count, last_uses)

    def carried(nodes: Array, steps: Array, last_uses: Array) -> int:
        """How many elements pass from one step to the next, over all the steps."""
        return (last_uses - steps) @ table.arrays.size[nodes]

    count, depth = len(chain.ends), table.arrays.depth
    by_need = with_last_uses(chain.nodes, chain.steps)
    if carried(*by_need) <= count:
        return by_need
    # Values that advance together carry less if each joins the step that ends at its depth.
    levels = np.minimum(depth[chain.ends].searchsorted(depth[chain.nodes]), chain.steps)
    order = np.argsort(levels, kind="stable")
    by_depth = with_last_uses(chain.nodes[order], levels[order])
    return by_depth if carried(*by_depth) < carried(*by_need) - count // 2 else by_need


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
