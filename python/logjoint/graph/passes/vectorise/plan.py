"""Decides which nodes are computed together, working down from the roots.

Whatever needs many nodes side by side asks for them as a *column*. Those that nothing else uses are
packed at once, in the order asked for. The others wait until everything deeper has asked, so that
each is computed once. Either way no member of a pack depends on another.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from logjoint.graph.passes.vectorise.sums import Terms, lay_out_sums
from logjoint.graph.passes.vectorise.table import FEWEST_ROWS, Table, can_pack

# A node that nothing asked for in a column is read back alone, which pays only if it is tiny.
_LARGEST_POOLED = 4
_MOST_COLUMNS = 32
_FEWEST_POOLED = 2 * FEWEST_ROWS


@dataclass(eq=False, repr=False)
class Pack:
    """Nodes computed as one array, or a single node. At most one of the layouts is set."""

    members: Sequence[int]
    columns: Sequence[Sequence[int]] = ()  # the members' arguments, by position
    terms: Sequence[Terms] = ()  # for sums
    items: list[list[int]] = field(default_factory=list)  # for a long stack: like parts' positions

    @property
    def is_wide(self) -> bool:
        return len(self.members) > 1 or bool(self.items) or any(x.count > 1 for x in self.terms)


def plan(table: Table) -> list[Pack]:
    """Packs for everything that the roots need, each before those that it uses."""
    return _Planner(table).run()


def alike(labels: Iterator[Hashable]) -> list[list[int]]:
    """The positions of each label."""
    groups = defaultdict(list)
    for position, label in enumerate(labels):
        groups[label].append(position)
    return list(groups.values())


def _exact_cover(columns: list[list[int]], count: int) -> list[list[int]]:
    """Several columns that hold each of so many nodes once, if no single one holds them all.

    The scores of a few alternatives are such, when another column picks one from each row.
    """
    if not 2 < len(columns) <= _MOST_COLUMNS or max(map(len, columns)) == count:
        return []
    wide = [column for column in columns if len(column) >= FEWEST_ROWS]
    for start in range(len(wide)):
        cover, taken = [], set[int]()
        for column in wide[start:] + wide[:start]:
            if taken.isdisjoint(column):
                cover.append(column)
                taken.update(column)
        if len(taken) == count:
            return cover
    return []


class _Planner:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.packs: list[Pack] = []
        self.ready: list[Sequence[int]] = []
        # By depth, the waiting nodes and the column that asked first (0 if none did).
        self.waiting: defaultdict[int, dict[int, int]] = defaultdict(dict)
        self.asked: defaultdict[int, dict[int, list[int]]] = defaultdict(dict)  # by depth, column
        self.joined = [0]  # A union-find forest of the columns that share a node.
        self.unfit = set(table.select(lambda node: bool(node.args) and not can_pack(node)).tolist())
        self.shared: list[bool] = (table.arrays.uses > 1).tolist()
        for element in reversed(table.places):
            if self.shared[element]:
                self.shared[table.args[element][0]] = True

    def run(self) -> list[Pack]:
        table = self.table
        for positions in alike(table.nodes[root].shape for root in table.roots):
            self.ask([table.roots[position] for position in positions])
        for depth in range(max(table.depth), -1, -1):
            while self.ready or depth in self.waiting:
                if self.ready:
                    self.expand(self.ready.pop())
                else:
                    self.release(self.waiting.pop(depth), self.asked.pop(depth, {}))
        return self.packs

    def ask(self, column: Sequence[int]) -> None:
        table = self.table
        depth = table.depth
        sources = list(
            filter(table.args.__getitem__, dict.fromkeys(map(table.base.__getitem__, column)))
        )
        if len(sources) >= FEWEST_ROWS:
            unfit = list(filter(self.unfit.__contains__, sources))
            fit = [x for x in sources if x not in self.unfit] if unfit else sources
            wide, left = table.partition(fit)
            sources = left + unfit
            for group in wide:
                if any(map(self.shared.__getitem__, group)):
                    self.wait_together(group)
                else:
                    self.ready.append(group)
        for number in sources:
            self.waiting[depth[number]].setdefault(number, 0)

    def wait_together(self, group: list[int]) -> None:
        own = len(self.joined)
        self.joined.append(own)
        for number in group:
            depth = self.table.depth[number]
            level = self.waiting[depth]
            self.asked[depth].setdefault(own, []).append(number)
            if earlier := level.get(number):
                self.joined[self.leader(earlier)] = own
            else:
                level[number] = own

    def leader(self, column: int) -> int:
        joined = self.joined
        while joined[column] != column:
            joined[column] = column = joined[joined[column]]
        return column

    def release(self, level: dict[int, int], asked: dict[int, list[int]]) -> None:
        """Packs the nodes of one depth, which cannot depend on each other."""
        table, groups = self.table, defaultdict(list)
        for number, column in level.items():
            groups[self.leader(column)].append(number)
        loose = groups.pop(0, [])
        columns = defaultdict(list)
        for column, members in asked.items():
            columns[self.leader(column)].append(members)
        for leader, group in groups.items():
            if cover := _exact_cover(columns[leader], len(group)):
                self.ready += cover
                continue
            wide, left = table.partition(group)
            self.ready += map(self.in_reading_order, wide)
            loose += left
        tiny = [
            x for x in loose if can_pack(node := table.nodes[x]) and node.size <= _LARGEST_POOLED
        ]
        wide, left = table.partition(sorted(tiny)) if len(tiny) >= _FEWEST_POOLED else ([], tiny)
        self.ready += map(self.in_reading_order, wide)
        self.ready += ([x] for x in (*left, *sorted(set(loose).difference(tiny))))

    def in_reading_order(self, group: list[int]) -> list[int]:
        """Sorts by the array elements that the nodes read, so that a gather becomes a slice."""
        return [member for _, member in self.table.reading_order(group)] or group

    def expand(self, members: Sequence[int]) -> None:
        table, first = self.table, members[0]
        node, args, pack = table.nodes[first], table.args[first], Pack(members)
        self.packs.append(pack)
        if terms := lay_out_sums(table, members):
            pack.terms = terms
            columns = [each.column for each in terms]
        elif len(members) == 1 and node.op == "assemble" and len(args) >= FEWEST_ROWS:
            parts = zip(args, node.attr, strict=True)
            pack.items = alike((table.nodes[arg].shape, at.strides) for arg, at in parts)
            columns = [[args[position] for position in positions] for positions in pack.items]
        else:
            pack.columns = columns = list(zip(*map(table.args.__getitem__, members), strict=True))
        for column in columns:
            self.ask(column)
