"""Whether each part of an assembled array may be stored, or must be added to what is there."""

from typing import NamedTuple

import numpy as np

from logjoint.graph.lowering.loops import LoopDraft, Output
from logjoint.graph.strides import Placement, placed


class Part(NamedTuple):
    loop: LoopDraft
    output: Output


def decide_parts(parts: list[Part], place: tuple[int, int], size: int) -> None:
    """The parts are in the order in which their loops run."""
    last_writer = np.zeros(size, np.int32)
    writer, previous, is_orderly = 0, None, True
    for loop, output in parts:
        if output.target.by_row:
            is_orderly = False
            break
        writer += loop is not previous
        previous = loop
        where = Placement(output.target.offset - place[1], output.target.strides)
        cells = placed(last_writer, where, loop.shape)
        earliest, latest = (cells.min(), cells.max()) if loop.shape else (int(cells),) * 2
        # Within a loop, parts are written point by point, in no useful order.
        if latest == writer or earliest == 0 < latest or _overlaps_itself(where, loop.shape):
            is_orderly = False
            break
        output.kind = "add" if latest else "store"
        cells[...] = writer
    gaps = [[0, size]]
    if not is_orderly:
        for _, output in parts:
            output.kind = "add"
    elif np.count_nonzero(last_writer) == size:
        gaps = []
    elif len(edges := np.flatnonzero(np.diff(last_writer == 0, prepend=False, append=False))) <= 8:
        gaps = edges.reshape(-1, 2).tolist()
    parts[0].loop.to_clear += [(place[0], place[1] + start, end - start) for start, end in gaps]


def _overlaps_itself(where: Placement, shape: tuple[int, ...]) -> bool:
    reach = 0
    for stride, length in sorted(zip(map(abs, where.strides), shape, strict=True)):
        if stride <= reach:
            return True
        reach += stride * (length - 1)
    return False
