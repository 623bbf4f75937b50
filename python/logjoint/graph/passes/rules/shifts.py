"""Parts that are added a few elements apart become one part, which reads them at those shifts.

The adjoints of differences and moving windows are such parts. Added in place, each would load what
the last one had only half stored, and wait for it.
"""

from logjoint.graph.node import Node
from logjoint.graph.ops.movement import assemble, is_tiled, rows
from logjoint.graph.strides import Placement, reach

_FEWEST_ELEMENTS = 24
_WIDEST_SHIFT = 32


def join_shifted_parts(node: Node) -> Node | None:
    alike: dict[object, list[int]] = {}
    for k, (part, at) in enumerate(zip(node.args, node.attr, strict=True)):
        if part.size >= _FEWEST_ELEMENTS and 1 in at.strides and min(at.strides) >= 0:
            alike.setdefault((part.shape, at.strides), []).append(k)
    for members in alike.values():
        members.sort(key=lambda k: node.attr[k].offset)
        first = node.args[members[0]]
        extent = 1 + reach(node.attr[members[0]].strides, first.shape)[1]
        if extent > 2 * first.size:
            continue
        run = _first_run([node.attr[k].offset for k in members], min(_WIDEST_SHIFT, extent // 2))
        if run:
            return None if is_tiled(node) else _joined(node, members[run], extent)
    return None


def _first_run(offsets: list[int], widest: int) -> slice | None:
    """The first stretch of sorted offsets that differ, but not by more than `widest`."""
    start = 0
    for stop in range(1, len(offsets) + 1):
        if stop == len(offsets) or offsets[stop] - offsets[start] > widest:
            if offsets[stop - 1] > offsets[start]:
                return slice(start, stop)
            start = stop
    return None


def _joined(node: Node, members: list[int], extent: int) -> Node:
    start = node.attr[members[0]].offset
    span = node.attr[members[-1]].offset - start
    margin = span + -span % 8  # whole cache lines

    def shifted(part: Node, at: Placement) -> Node:
        # Parts that differ only by a factor share one padded copy.
        if part.op == "neg":
            return -shifted(part.args[0], at)
        if part.op == "mul" and not part.args[1].shape:
            return shifted(part.args[0], at) * part.args[1]
        padded = assemble([part], [at._replace(offset=margin)], (margin + extent + span,))
        begin = margin - (at.offset - start)
        return rows(padded, begin, begin + extent + span)

    first, *rest = (shifted(node.args[k], node.attr[k]) for k in members)
    others = [k for k in range(len(node.args)) if k not in members]
    return assemble(
        [*(node.args[k] for k in others), sum(rest, first)],
        [*(node.attr[k] for k in others), Placement(start, (1,))],
        node.shape,
    )
