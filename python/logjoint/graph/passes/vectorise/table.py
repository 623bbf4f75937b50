"""The graph as lists by node number, arguments first, with what later steps ask of each node."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from logjoint import _core
from logjoint.graph.node import Array, Node
from logjoint.graph.strides import Placement, compose

FEWEST_ROWS = 8  # Fewer run as well as scalar code.
LARGEST_ROW = 1024  # Larger nodes are arrays already.
_NEVER_PACKED = frozenset({"constant", "placeholder", "stream", "random_draw", "callback", "scan"})

_OP_AND_SHAPE, _ATTR, _ARGS = attrgetter("op", "shape"), attrgetter("attr"), attrgetter("args")


class CycleError(Exception):
    """The replacements made a node depend on itself."""


def is_wide(rows: int, size: int) -> bool:
    """Whether lanes do better across this many rows than along one row of this size."""
    return rows >= FEWEST_ROWS and 2 * rows >= size


def can_pack(node: Node) -> bool:
    return 0 < node.size <= LARGEST_ROW and node.op not in _NEVER_PACKED


def all_equal(nodes: Sequence[Node]) -> bool:
    """Whether the nodes surely have one value, as when a loop recomputes `1 - rate` each time."""
    if len(nodes) > 2 and not all_equal([nodes[0], nodes[-1]]):
        return False
    columns = [nodes]
    for column in columns:
        first = column[0]
        if column.count(first) == len(column):
            continue
        if len(columns) > 64 or len(set(map(_OP_AND_SHAPE, column))) > 1:
            return False
        attrs = list(map(_ATTR, column))
        if first.is_constant:
            if not have_same_bits(attrs):
                return False
        elif not first.args or attrs.count(first.attr) < len(attrs):
            return False
        columns += zip(*map(_ARGS, column), strict=True)
    return True


def have_same_bits(arrays: list[Array]) -> bool:
    """For arrays of one shape, as float64."""
    distinct = list(dict(zip(map(id, arrays), arrays, strict=True)).values())
    if len(distinct) == 1:
        return True
    bits = np.array(distinct, np.float64).view(np.int64)
    return not np.count_nonzero(bits != bits[0])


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


class Arrays(NamedTuple):
    """By node, for NumPy. Nodes of one *kind* have the same op or formula, and the same shape."""

    kind: Array
    size: Array
    uses: Array
    depth: Array
    starts: Array  # of each node's share of `args`, and then their length
    args: Array


class Table:
    """Nodes of one *family* apply the same ops to different constants and array elements.

    A scalar sum's family is the set of its terms' families, so that it does not matter how many
    terms there are. Its *depth* ignores the partial sums that nothing else uses; apart from those,
    a node is deeper than its arguments.
    """

    def __init__(self, roots: Sequence[Node], replacements: dict[Node, Node]) -> None:
        self.native = _core.tabulate(
            tuple(roots), replacements, _NEVER_PACKED, LARGEST_ROW, compose
        )
        if self.native is None:
            raise CycleError
        lists = self.native.lists()
        self.nodes: list[Node] = lists[0]
        self.roots: tuple[int, ...] = lists[1]
        self.is_sum: list[bool] = lists[2]
        self.family: list[int] = lists[3]  # named by its first member
        # A view is an *element*: it is never computed, but read from this node when it is needed.
        self.base: list[int] = lists[4]
        self.places: dict[int, Placement] = lists[5]  # where each element lies in its base
        self._first_of_kind: list[int] = lists[6]
        self.arrays = Arrays(*self.native.arrays())
        self.uses: list[int] = self.arrays.uses.tolist()
        self.depth: list[int] = self.arrays.depth.tolist()

    @cached_property
    def args(self) -> list[tuple[int, ...]]:
        return self.native.args()

    def select(self, test: Callable[[Node], bool]) -> Array:
        """The numbers of the nodes that pass a test which needs only their kind."""
        passed = np.array([test(self.nodes[x]) for x in self._first_of_kind], bool)
        return passed[self.arrays.kind].nonzero()[0]

    def reading_order(self, group: list[int]) -> list[tuple[int, int]]:
        """If each node reads its own element of an array, the offsets and nodes, in order."""
        columns = [group]
        for _, column in zip(range(16), columns, strict=False):
            if column[0] == column[-1] or len(set(map(self.family.__getitem__, column))) > 1:
                continue
            if column[0] not in self.places:
                columns += map(list, zip(*map(self.args.__getitem__, column), strict=False))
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
            for label, run in groupby(left, key):
                groups[label] += run
            left = []
            for group in groups.values():
                if is_wide(len(group), self.nodes[group[0]].size):
                    wide.append(group)
                else:
                    left += group
        return wide, left
