"""The names, shapes and expressions from which a random model's features are made."""

import random
import re
from collections.abc import Callable

from . import tables
from .program import Shape, Statement, spell

# Around a lane, an unrolled group of lanes and a tile, at each SIMD level.
LENGTHS = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 127, 129, 255, 256, 257, 513]
SHARED_BY_THREADS = 12_007
LONG, SHORT = ("N", "T"), ("K", "J")
Leaf = Callable[[], str]


class Writer:
    """Appends statements, each using arrays that earlier ones defined."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.sizes = {
            "N": self.pick([*LENGTHS, 1025] * 2 + [SHARED_BY_THREADS]),
            "T": self.pick([1, 2, 5, 9, 13, 20, 31, 40, 67]),  # Python loops run over this one.
            "K": self.pick([1, 2, 3, 4, 5]),
            "J": self.pick([1, 2, 3, 4, 8, 9, 17]),
        }
        self.statements: list[Statement] = []
        self.discrete: dict[str, tuple[Shape, int]] = {}
        self.names = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def seed(self) -> int:
        return self.random.randrange(1000)

    def name(self) -> str:
        self.names += 1
        return f"v{self.names}"

    def define(self, code: str, shape: Shape) -> str:
        """Adds a statement in which `$` stands for a new name."""
        name = self.name()
        self.statements.append(Statement(code.replace("$", name), name, shape))
        return name

    def act(self, code: str) -> None:
        self.statements.append(Statement(code.replace("$", self.name())))

    def shape(self) -> Shape:
        long, short = self.pick(["N", "N", "T"]), self.pick(SHORT)
        return self.pick([(), (long,), (long,), (long,), (short,), (long, short), (short, long)])

    def data(self, shape: Shape) -> str:
        return f"{self.pick(['real', 'real', 'coarse'])}({self.seed()}, {spell(shape)})"

    def array(self, shape: Shape) -> str:
        """The name of an array of this shape that depends on parameters: an old one, mostly."""
        known = [s.name for s in self.statements if s.name and s.shape == shape]
        if known and self.chance(0.85):
            return self.pick(known[-3:])
        if len(shape) == 1 and shape[0] in LONG and self.chance(0.5):
            return self.define(f"$ = {self.linear(shape[0])}", shape)
        return self.define(f"$ = lj.sample('$', lj.Normal(0, 1), shape={spell(shape)})", shape)

    def linear(self, axis: str) -> str:
        """A linear predictor with slopes, group effects or both."""

        def group() -> str:
            return f"[index({self.random.randrange(2)}, {axis}, J)]"

        parts = [
            lambda: f"{self.data((axis, 'K'))} @ {self.array(('K',))}",
            lambda: self.array(("J",)) + group(),
            lambda: f"{self.array(('J',))}{group()} * {self.data((axis,))}",
            lambda: f"{self.array(())} * {self.data((axis,))}",
            lambda: f"({self.array(('J', 'K'))}{group()} * {self.data((axis, 'K'))}).sum(axis=1)",
        ]
        terms = [self.pick(parts)() for _ in range(self.random.randint(1, 3))]
        return " + ".join([*terms, self.array(())] if self.chance(0.6) else terms)

    def broadcasting(self, shape: Shape) -> Leaf:
        """Leaves that broadcast to `shape`."""

        def leaf() -> str:
            ones = tuple(axis if self.chance(0.5) else "1" for axis in shape)
            own = self.pick([shape, shape, shape, shape[1:], (), ones])
            return self.data(own) if self.chance(0.3) else self.array(own)

        return leaf

    def fill(self, template: str, leaf: Leaf, depth: int) -> str:
        """Replaces the template's `{a}`, `{p}`, `{u}` and `{c}`."""

        def part(match: re.Match[str]) -> str:
            kind = match[1]
            if kind == "c":
                return f"({self.random.uniform(-1.5, 1.5):.3f})"
            if kind == "a":
                if depth <= 0 or self.chance(0.3):
                    return leaf()
                return self.fill(self.pick(tables.ELEMENTWISE), leaf, depth - 1)
            return self.fill(self.pick(tables.POSITIVE if kind == "p" else tables.UNIT), leaf, 0)

        return re.sub(r"\{([apuc])\}", part, template)

    def on_arrays(self, template: str, operands: list[str], result: str = "") -> tuple[str, Shape]:
        """Fills an array template, and gives the result's shape."""
        axes = {"n": self.pick([*LONG, "N", "J"]), "m": self.pick(SHORT)}
        axes |= {"k": self.pick(SHORT), "j": self.pick(SHORT)}
        if self.chance(0.3):
            axes["n"], axes["m"] = axes["m"], axes["n"]
        *shapes, shape = (tuple(axes.get(a, a) for a in each) for each in (*operands, result))
        names = dict(zip("xy", map(self.array, shapes), strict=False))
        return template.format(i=self.seed(), **axes, **names), shape

    def site(self, table: list[tuple[str, str]], leaf: Leaf, shape: Shape) -> tuple[str, str]:
        """A distribution, and data for it."""
        distribution, data = self.pick(table)
        return self.fill(distribution, leaf, 1), data.format(i=self.seed(), s=spell(shape))
