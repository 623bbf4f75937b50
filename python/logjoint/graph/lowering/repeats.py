"""Runs a repeat in blocks of turns, to keep a carry in a register or to stop once it settles."""

from collections.abc import Callable

from logjoint.graph.lowering.program import (
    Buffer,
    Call,
    Loop,
    Program,
    Reference,
    Repeat,
    Step,
    Window,
)

_TURNS_UNROLLED = 4
_LONGEST_UNROLLED_BODY = 60
_TURNS_BETWEEN_CHECKS = 16
_FEWEST_BLOCKS = 4

# For each window of the turns: its buffer, and where its turns lie in the window of a block.
Within = list[Window]


def repeat_in_blocks(program: Program) -> Program:
    steps = [new for step in program.steps for new in _until_settled(step, program.buffers)]
    return program._replace(steps=steps)


def _until_settled(step: Step, buffers: list[Buffer]) -> list[Step]:
    """Carries that no data drive, such as a Kalman filter's variances, soon repeat bit for bit."""
    if not isinstance(step, Repeat):
        return [step]
    has_only_carries = all(0 < x.stride < buffers[x.buffer].size for x in step.windows)
    is_long = step.turns >= _FEWEST_BLOCKS * _TURNS_BETWEEN_CHECKS
    if not (has_only_carries and is_long and _is_pure(step)):
        return _unrolled(step, buffers)

    def block(within: Within) -> list[Step]:
        return _unrolled(Repeat(_TURNS_BETWEEN_CHECKS, within, step.body), buffers)

    blocks, *rest = _in_blocks(step, _TURNS_BETWEEN_CHECKS, block, buffers)
    return [blocks._replace(order="until_settled"), *rest]


def _is_pure(step: Step) -> bool:
    if isinstance(step, Repeat):
        return all(map(_is_pure, step.body))
    return not isinstance(step, Call) or step.kind != "python"


def _unrolled(step: Repeat, buffers: list[Buffer]) -> list[Step]:
    if step.turns < _FEWEST_BLOCKS * _TURNS_UNROLLED or len(step.body) != 1:
        return [step]
    (loop,) = step.body
    if not isinstance(loop, Loop) or loop.shape != (1,) or len(loop.body) > _LONGEST_UNROLLED_BODY:
        return [step]

    def block(within: Within) -> list[Step]:
        by_buffer = {window.buffer: window for window in within}

        def moved(at: Reference, turn: int) -> Reference:
            _, base, start, stride = by_buffer.get(at.buffer, (0, at.buffer, 0, 0))
            return at._replace(buffer=base, offset=at.offset + start + turn * stride)

        return [
            loop._replace(
                sources=[moved(source, turn) for source in loop.sources],
                sinks=[sink._replace(target=moved(sink.target, turn)) for sink in loop.sinks],
            )
            for turn in range(_TURNS_UNROLLED)
        ]

    return [*_in_blocks(step, _TURNS_UNROLLED, block, buffers)]


def _in_blocks(
    step: Repeat, length: int, block: Callable[[Within], list[Step]], buffers: list[Buffer]
) -> list[Repeat]:
    """A repeat of blocks of this many turns, and one of the turns that are left."""
    blocks, rest = divmod(step.turns, length)
    wide, within = [], []
    for buffer, base, offset, stride in step.windows:
        reach = stride * (length - 1)
        buffers.append(Buffer("window", buffers[buffer].size + abs(reach)))
        wide.append(Window(len(buffers) - 1, base, offset + min(reach, 0), stride * length))
        within.append(Window(buffer, len(buffers) - 1, -min(reach, 0), stride))
    last = [x._replace(offset=x.offset + blocks * length * x.stride) for x in step.windows]
    return [Repeat(blocks, wide, block(within)), *[Repeat(rest, last, step.body)] * bool(rest)]
