"""The graph as lists by node number, arguments first, with what later steps ask of each node."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from logjoint import _core
from logjoint.graph.node import Node
from logjoint.graph.strides import Placement, compose

FEWEST_ROWS = 8  # Fewer run as well as scalar code.
LARGEST_ROW = 1024  # Larger nodes are arrays already.
_NEVER_PACKED = frozenset({"constant", "placeholder", "stream", "random_draw", "callback", "scan"})


class CycleError(Exception):
    """The replacements made a node depend on itself."""


def is_wide(rows: int, size: int) -> bool:
    """Whether lanes do better across this many rows than along one row of this size."""
    return rows >= FEWEST_ROWS and 2 * rows >= size


def can_pack(node: Node) -> bool:
    return 0 < node.size <= LARGEST_ROW and node.op not in _NEVER_PACKED


def all_equal(nodes: Sequence[Node]) -> bool:
    """Whether the nodes surely have one value, as when a loop recomputes `1 - rate` each time."""
    columns = [nodes]
    for column in columns:
        first = column[0]
        if column.count(first) == len(column):
            continue
        if len(columns) > 64 or any(x.op != first.op or x.shape != first.shape for x in column):
            return False
        if first.is_constant:
            bits = first.value.tobytes()
            if any(x.attr is not first.attr and x.value.tobytes() != bits for x in column):
                return False
        elif not first.args or any(x.attr != first.attr for x in column):
            return False
        columns += zip(*(x.args for x in column), strict=True)
    return True


def has_repeats(nodes: Sequence[Node]) -> bool:
    """False if there is surely nothing to pack or reroll."""
    if len(nodes) > LARGEST_ROW:
        return True
    counts = Counter(
        (x.op, x.attr, x.shape, *[arg.op for arg in x.args], x.shape and x.args[0].size)
        for x in nodes
        if x.args and x.op != "view"
    )
    stacks = (x for x in nodes if len(x.args) >= FEWEST_ROWS)
    counts.update((x, arg.op) for x in stacks for arg in x.args)
    return max(counts.values(), default=0) >= FEWEST_ROWS


class Table:
    """Nodes of one *family* apply the same ops to different constants and array elements.

    A scalar sum's family is the set of its terms' families, so that it does not matter how many
    terms there are. Its *depth* ignores the partial sums that nothing else uses; apart from those,
    a node is deeper than its arguments.
    """

    def __init__(self, roots: Sequence[Node], replacements: dict[Node, Node]) -> None:
        columns = _core.tabulate(tuple(roots), replacements, _NEVER_PACKED, LARGEST_ROW, compose)
        if columns is None:
            raise CycleError
        self.nodes: list[Node] = columns[0]
        self.args: list[tuple[int, ...]] = columns[1]
        self.roots: tuple[int, ...] = columns[2]
        self.uses: list[int] = columns[3]
        self.is_sum: list[bool] = columns[4]
        self.family: list[int] = columns[5]  # named by its first member
        self.depth: list[int] = columns[6]
        # A view is an *element*: it is never computed, but read from this node when it is needed.
        self.base: list[int] = columns[7]
        self.places: dict[int, Placement] = columns[8]  # where each element lies in its base

    def reading_order(self, group: list[int]) -> list[tuple[int, int]]:
        """If each node reads its own element of an array, the offsets and nodes, in order."""
        columns = [group]
        for _, column in zip(range(16), columns, strict=False):
            if column[0] == column[-1] or len({self.family[x] for x in column}) > 1:
                continue
            if column[0] not in self.places:
                columns += map(list, zip(*(self.args[x] for x in column), strict=False))
                continue
            offsets = [self.places[x].offset for x in column]
            if len(set(offsets)) == len(group):
                return sorted(zip(offsets, group, strict=True))
        return []

    def outline(self, number: int) -> Hashable:
        """What nodes must share for one array op to compute them all."""
        node = self.nodes[number]
        if self.is_sum[number]:
            return "sum"
        if not node.args:
            return self.family[number]
        args = [(self.nodes[arg], self.family[arg]) for arg in self.args[number]]
        given = (x.shape if x.size <= LARGEST_ROW else family for x, family in args)
        return node.op, node.attr, node.shape, *given

    def partition(self, members: Iterable[int]) -> tuple[list[list[int]], list[int]]:
        """The wide families among the members, then wide groups of the rest, and what is left."""
        wide: list[list[int]] = []
        left = list(members)
        for key in (self.family.__getitem__, self.outline):
            if len(left) < FEWEST_ROWS:
                break
            groups: dict[Hashable, list[int]] = defaultdict(list)
            for member, label in zip(left, map(key, left), strict=True):
                groups[label].append(member)
            left = []
            for group in groups.values():
                if is_wide(len(group), self.nodes[group[0]].size):
                    wide.append(group)
                else:
                    left += group
        return wide, left
