"""A program as text for a person, and an estimate of its time."""

import math
from collections.abc import Iterator
from typing import Any

from logjoint.graph.lowering.program import Block, Call, Loop, Program, Reference, Repeat, Step

_SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "less": "<",
    "less_equal": "<=",
    "equal": "==",
    "not_equal": "!=",
}
_SHORT = {*_SYMBOLS, "neg", "square", "abs", "where", "larger", "weigh", "finite", "floor", "load"}
_HEADS = {
    "in_turn": "repeat {} turns",
    "parallel": "share among threads {} turns",
    "until_settled": "repeat {} turns, or until nothing changes",
}
_LONGEST_LISTING = 200
_LONGEST_SHORT_LOOP = 32
# Rough nanoseconds for one element.
_SIMPLE_OP, _INDEXED_MOVE, _FORMULA, _PYTHON_CALL = 0.04, 0.5, 6.0, 3000.0
_FUNCTION = 12.5  # simple ops


def cost_of(steps: list[Step]) -> float:
    """Nanoseconds, within a factor of about three, and the same on every machine."""
    return sum(step_cost(step) for step in steps)


def cost_of_short_loops(steps: list[Step]) -> float:
    """The time that goes to loops that are too short to keep a processor busy."""

    def is_short(step: Step) -> bool:
        if isinstance(step, Repeat):
            return all(map(is_short, step.body))
        return isinstance(step, Loop) and math.prod(step.shape) <= _LONGEST_SHORT_LOOP

    return cost_of([step for step in steps if is_short(step)])


def simple_ops_in(instruction: tuple[Any, ...]) -> float:
    return 1 if instruction[0] in _SHORT else 0 if instruction[0] == "literal" else _FUNCTION


def step_cost(step: Step) -> float:
    if isinstance(step, Loop):
        moves = (*step.sources, *(sink.target for sink in step.sinks))
        each = _SIMPLE_OP * sum(map(simple_ops_in, step.body))
        each += sum(_INDEXED_MOVE if move.table >= 0 else _SIMPLE_OP for move in moves)
        return each * max(math.prod(step.shape), 8)
    if isinstance(step, Call):
        size = sum(math.prod(block.shape) for block in (*step.inputs, *step.outputs))
        if step.kind == "formula":
            return 20 + _FORMULA * size
        is_cubic = step.name not in ("recurrence", "coupled_recurrence", "gather", "scatter", "max")
        depth = (
            min(step.outputs[0].shape[-1:] + step.inputs[0].shape[-1:], default=1)
            if is_cubic and step.inputs
            else 1
        )
        return (_PYTHON_CALL if step.kind == "python" else 20) + size * (0.3 + _SIMPLE_OP * depth)
    return step.turns * cost_of(step.body)


def explain(program: Program) -> str:
    counts: dict[str, int] = {}
    names = []
    for buffer in program.buffers:
        names.append(f"{buffer.kind}{counts.setdefault(buffer.kind, 0)}")
        counts[buffer.kind] += 1
    return "\n".join(_lines(program.steps, names, ""))


def _lines(steps: list[Step], names: list[str], indent: str) -> Iterator[str]:
    def block(each: Block) -> str:
        start = f"[{each.offset}:]" if each.offset else ""
        return f"{names[each.buffer]}{start}{list(each.shape)}"

    for step in steps:
        if isinstance(step, Loop):
            yield f"{indent}{'scalars' if step.shape == (1,) else f'loop {list(step.shape)}'}:"
            lines = list(_loop_lines(step, names))
            yield from (f"{indent}  {line}" for line in lines[:_LONGEST_LISTING])
            if len(lines) > _LONGEST_LISTING:
                yield f"{indent}  ... and {len(lines) - _LONGEST_LISTING} more"
        elif isinstance(step, Call):
            outputs, inputs = (", ".join(map(block, each)) for each in (step.outputs, step.inputs))
            yield f"{indent}{outputs} = {step.kind} {step.name}({inputs})"
        else:
            yield f"{indent}{_HEADS[step.order].format(step.turns)}:"
            for window in step.windows:
                at = f"{names[window.base]}[{window.offset} + {window.stride} * turn:]"
                yield f"{indent}  {names[window.buffer]} = {at}"
            yield from _lines(step.body, names, indent + "  ")


def _loop_lines(loop: Loop, names: list[str]) -> Iterator[str]:
    def position(offset: int, strides: tuple[int, ...]) -> list[str]:
        terms = [f"{'' if s == 1 else f'{s}*'}i{axis}" for axis, s in enumerate(strides) if s]
        return [str(offset), *terms] if offset else terms

    def element(at: Reference) -> str:
        if at.panel:
            return f"{names[at.buffer]}[row, {at.offset // 8}]"
        terms = position(at.offset, at.strides)
        if at.table >= 0:
            terms.append(f"{names[at.table]}[{' + '.join(position(0, at.lookup)) or 0}]")
        return f"{names[at.buffer]}[{' + '.join(terms) or 0}]"

    values: list[str] = []
    for op, *operands in loop.body:
        if op in ("literal", "load"):
            values.append(
                f"{operands[0]:.6g}" if op == "literal" else element(loop.sources[operands[0]])
            )
            continue
        given = [values[operand] for operand in operands]
        values.append(f"v{len(values)}")
        text = f" {_SYMBOLS[op]} ".join(given) if op in _SYMBOLS else f"{op}({', '.join(given)})"
        yield f"{values[-1]} = {text}"
    for kind, value, target in loop.sinks:
        stays = loop.shape[-1] > 1 and not target.strides[-1] and not any(target.lookup[-1:])
        total = "log_product" if kind == "log_product" else "sum" if stays else ""
        text = f"{total}({values[value]})" if total else values[value]
        yield f"{element(target)} {'+=' if kind == 'add' else '='} {text}"
