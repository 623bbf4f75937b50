"""Draws a random model from a seed."""

import random
import re
from collections.abc import Callable
from textwrap import indent

from . import tables
from .program import Program, Shape, Statement, spell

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

    # Each method below adds one feature to the model.

    def latent(self) -> None:
        shape = self.shape()
        distribution, _ = self.site(tables.CONTINUOUS, self.broadcasting(shape), shape)
        self.define(f"$ = lj.sample('$', {distribution}, shape={spell(shape)})", shape)

    def structured_latent(self) -> None:
        distribution, shape = self.on_arrays(*self.pick(tables.STRUCTURED))
        self.define(f"$ = lj.sample('$', {distribution}, shape={spell(shape)})", shape)

    def structured_factor(self) -> None:
        code, _ = self.on_arrays(*self.pick(tables.STRUCTURED_FACTORS))
        self.act(f"lj.factor('$', np.sum({code}))")

    def elementwise(self) -> None:
        shape = self.shape()
        code = self.fill("{a}", self.broadcasting(shape), 3)
        self.define(f"$ = {self.array(shape)} {self.pick('+-*')} {code}", shape)

    def array_op(self) -> None:
        code, shape = self.on_arrays(*self.pick(tables.ARRAY))
        self.define(f"$ = {code}", shape)

    def observe(self) -> None:
        shape = self.shape()
        table = tables.CONTINUOUS + tables.OBSERVED_ONLY
        distribution, data = self.site(table, self.broadcasting(shape), shape)
        if distribution.startswith(("lj.Poisson", "lj.NegativeBinomial")) and self.chance(0.5):
            lower = f"index({self.seed()}, {spell(shape)}, 5)"
            distribution, data = f"lj.Truncated({distribution}, {lower})", f"{lower} + {data}"
        self.act(f"lj.sample('$', {distribution}, obs={data})")

    def observe_with_holes(self) -> None:
        shape = self.pick([("T",), ("J", "K")])
        distribution, data = self.site(tables.CONTINUOUS, self.broadcasting(shape), shape)
        code = f"$ = lj.sample('$', {distribution}, obs=with_holes({self.seed()}, {data}))"
        self.define(code, shape)

    def regression(self) -> None:
        """The likelihoods whose data can be collapsed or merged."""
        mean, seed = self.linear("N"), self.seed()
        scales = [
            lambda: f"np.exp(np.tanh({self.array(())}))",
            lambda: f"np.exp(np.tanh({self.array(('J',))}))[index(0, N, J)]",
            lambda: f"positive({seed}, N)",
            lambda: f"positive({seed}, N) * (1 + {self.array(())} ** 2)",
        ]
        if self.chance(0.6):
            offset = self.pick(["", "", " + 1e4"])
            distribution = f"lj.Normal({mean}{offset}, {self.pick(scales)()})"
            data = self.data(("N",)) + offset
        else:
            family = self.pick(["Bernoulli(logits={})", "Poisson(log_rate=0.3 * ({}))"])
            distribution, data = f"lj.{family.format(mean)}", f"index({seed}, N, 2)"
        self.act(f"lj.sample('$', {distribution}, obs={data})")

    def patterned_design(self) -> None:
        """A design of indicators, of bands or of a triangle, and errors that follow one another."""
        seed, wide = self.seed(), self.array(("T",))
        matrix = self.pick(
            [
                f"np.eye(T)[index({seed}, N, T)] + (np.arange(T) < 2) * {self.data(('N', 'T'))}",
                f"(abs(index({seed}, (N, 1), T) - np.arange(T)) < 2) * {self.data(('N', 'T'))}",
                f"{self.data(('J', 'T'))}[index({seed}, N, J)]",
                f"np.eye(T)[index({seed}, N, T)]",
            ]
        )
        triangle = f"np.{self.pick(['tril', 'triu'])}(real({seed}, (N, 130))) / 9"
        mean = self.pick(
            [f"({matrix}) @ {wide}", f"{triangle} @ {self.array(('130',))}"] * 2 + [""]
        )
        if not mean or self.chance(0.3):
            mean = f"{mean or '0'} + {self.linear('N')}"
        likelihood = self.pick(
            [
                f"lj.Bernoulli(logits=$).logpdf(index({seed}, N, 2))",
                f"lj.Normal($, np.exp(np.tanh($))).logpdf({self.data(('N',))})",
                f"lj.Normal({self.array(())} * $[:-1], 2).logpdf($[1:] + real({seed}, N)[1:])",
            ]
        )
        self.act(f"$ = {mean}\nlj.factor('$', np.sum({likelihood}))")

    def observed_vectors(self) -> None:
        """Normal vectors whose matrix is free, or made of fixed ones."""
        side = self.pick("JTT")
        a, b = (f"np.exp(np.tanh({self.array(())}{shift}))" for shift in ("", " - 1"))
        fixed = f"covariance({self.data((side, 'K'))})"
        matrix = self.pick(
            [
                f"covariance({self.array((side, 'K'))})",
                f"{fixed} {self.pick('*/')} {a}",
                f"{a} * {fixed} + {b} * np.diag(positive({self.seed()}, {side}))",
                f"{a} * (np.eye({side}) + {fixed} / {b})",
            ]
        )
        rows = self.pick([(), ("K",), ("N",), ("N",)])
        means = [self.array((side,)), f"{self.data((side, 'K'))} @ {self.array(('K',))}"]
        means.append(f"{self.data((*rows, 'K'))} @ {self.array(('K', side))}")
        normal = (
            f"lj.MultivariateNormal({self.pick(means)}, {self.pick(['cov', 'precision'])}={matrix})"
        )
        self.act(f"lj.sample('$', {normal}, obs={self.data((*rows, side))})")

    def repeated_rows(self) -> None:
        """Any likelihood on rows that differ only by group and by a few values, or on a table."""
        shape = self.pick([("N",), ("N",), ("N", "K"), ("K", "N"), ("T", "J"), ("J", "T")])
        rows, after = shape[0], ", None" * (len(shape) - 1)

        def by_group() -> str:
            axis = self.pick("JJK")
            groups = f"index({self.random.randrange(2)}, {rows}, {axis})"
            groups = self.pick(
                [groups, groups, f"np.sort({groups})", f"np.arange({rows}) % {axis}"]
            )
            if self.chance(0.3):  # Crossed with the groups that repeat in turn.
                axis, groups = "T", f"np.arange({rows}) // J % T"
            return f"{self.array((axis,))}[{groups}][:{after}]"

        choices = [
            by_group,
            lambda: f"({by_group()} + {by_group()} * {self.data(shape)})",
            lambda: f"coarse({self.seed()}, {spell(shape)})",
            lambda: self.array(()),
        ]
        if len(shape) > 1:
            choices += [lambda: self.array(shape[1:]), lambda: self.array((rows, "1"))] * 2
        table = self.pick([tables.CONTINUOUS[:5], tables.CONTINUOUS, tables.OBSERVED_ONLY])
        template, data = self.pick(table)
        distribution = self.fill(template, lambda: self.pick(choices)(), self.pick([0, 0, 1]))
        data = data.format(i=self.seed(), s=spell(shape))
        if self.chance(0.8):
            self.act(f"lj.sample('$', {distribution}, obs={data})")
        else:
            weights = (
                self.pick(["coarse", "positive", "flags"]) + f"({self.seed()}, {spell(shape)})"
            )
            self.act(f"lj.factor('$', np.sum({weights} * {distribution}.logpdf({data})))")

    def branch(self) -> None:
        if sum(s.code.startswith("if ") for s in self.statements) < 2:
            shape = self.shape()
            test = self.fill(f"{self.array(())} > {{c}} / 3", str, 0)
            first, second = (
                f"{self.array(shape)} * {self.fill('{a}', self.broadcasting(shape), 2)}"
                for _ in range(2)
            )
            self.define(f"if {test}:\n    $ = {first}\nelse:\n    $ = {second}", shape)

    def step(self, state: str, other: str, leaf: Leaf) -> str:
        """A contraction of `state`, so that rounding errors do not grow along a recurrence."""
        template = self.pick(
            [
                "0.9 * np.tanh({a}) * h + {a}",
                "h + {a}",
                "{a} - h / (1 + {p})",
                "h + {u} * ({a} - h)",
                "0.5 * h - 0.3 * g + {a}",
                "np.tanh(0.6 * h + 0.3 * g * {u} + {a})",
                "np.logaddexp(0.7 * h, {a})",
                "np.sqrt({p} + {u} * h**2)",
                "(1 + h**2) ** (0.4 * {u})",
                "h * np.exp(0.1 * np.tanh({a}))",
                "np.where({a} > 0.1, 0.5 * h, {a})",
            ]
        )
        template = re.sub(r"\b[hg]\b", lambda m: state if m[0] == "h" else other, template)
        return self.fill(template, leaf, 1)

    def scan(self) -> None:
        axis, inner = self.pick(LONG), self.pick([(), (), ("K",)])
        start, xs = self.array(inner), self.array((axis, *inner))
        closed = [start, self.array(())]

        def leaf() -> str:
            return self.pick(["x[0]", "x[1]", *closed])

        site = "    lj.sample('y', lj.Normal(h, 1.5), obs=x[1])\n" * self.chance(0.3)
        last, kept = self.pick([("$_end[0]", inner), *[("$_all", (axis, *inner))] * 2])
        self.define(
            f"def $_step(carry, x):\n    h, g = carry\n{site}"
            f"    after = {self.step('h', 'g', leaf)}\n"
            f"    return (after, {self.pick(['h', 'g', self.step('g', 'h', leaf)])}), "
            f"{self.pick(['h', 'after', 'after * x[0]'])}\n"
            f"$_end, $_all = lj.scan($_step, ({start}, 0.5 * {start}),"
            f" ({xs}, {self.data((axis, *inner))}), name='$')\n$ = {last}",
            kept,
        )

    def coupled_scan(self) -> None:
        """A few states that mix linearly, or that no data drive."""
        axis, start, xs = self.pick(LONG), self.array(("K",)), self.name()
        mixing = f"np.tanh({self.array(('K', 'K'))}) / (1 + K)"
        step = self.pick(
            [
                f"{mixing} @ h + x",
                f"{mixing} @ (h * np.cos(x)) + {start}",
                "np.concatenate([0.3 * h[:1] - 0.4 * h[-1:] + x[:1], h[:-1]])",
                f"np.where(x > 0.1, 0.5 * h[::-1], {start}) + 0.3 * h.mean()",
                f"np.tanh({mixing} @ h + x)",
                f"np.tanh({mixing} @ h + {start})",
                f"1 / (1.5 + np.abs(h[::-1] * {start}))",
            ]
        )
        self.define(
            f"{xs} = {self.array((axis, 'K'))}\n"
            f"$ = lj.scan(lambda h, x: ({step}, h), {start}, {xs})[1]",
            (axis, "K"),
        )

    def loop(self) -> None:
        """A Python loop, with some of: a carried state, `if`s on data, an inner loop, sites."""
        inner = self.pick([(), (), (), ("K",)])
        start = self.array(inner)
        head = [f"$_x, $_X = {self.data(('T',))}, {self.data(('T', 'K'))}"]
        head += [f"$_f, $_g = flags({self.seed()}, T), index({self.seed()}, T, J)"]
        head += [f"h, g, $_all = {start}, 0.5 * {start}, []"]
        choices = [
            lambda: self.array(()),
            lambda: "$_x[t]",
            lambda: f"{self.array(('T', *inner))}[t]",
            lambda: f"{self.array(('T',))}[t - 1]",
            lambda: f"{self.array(('J',))}[$_g[t]]",
            lambda: f"np.dot($_X[t], {self.array(('K',))})",
            lambda: f"sum($_X[t, k] * {self.array(('K',))}[k] for k in range(K))",
            lambda: f"sum(np.tanh({self.array(('T', 'K'))}[t, k]) for k in range(K) if $_X[t, k])",
            lambda: f"({self.array(('J', 'K'))}[$_g[t]] * $_X[t]).sum()",
            lambda: f"np.stack([{self.array(())}, $_x[t] * {self.array(())}]).max()",
        ]

        def leaf() -> str:
            return self.pick(choices)()

        def update() -> str:
            if recurs:
                return f"h, g = {self.step('h', 'g', leaf)}, h"
            return f"h = {start} + {self.fill('{a}', leaf, 2)}"

        recurs, body = self.chance(0.6), []
        if self.chance(0.2):
            body.append("z = lj.sample(('$_z', t), lj.Normal(0, 1))")
            choices += [lambda: "z"] * 3
        for _ in range(self.pick([1, 1, 2])):
            guard = self.pick(["", "", "", "if t > 0:", "if $_f[t]:", "for _ in range(2):"])
            body.append(f"{guard}\n    {update()}" if guard else update())
        if self.chance(0.7):
            table = tables.CONTINUOUS + tables.OBSERVED_ONLY
            site, data = self.site(table, lambda: self.pick(["h", "h", leaf()]), ("T", *inner))
            head.append(f"$_y = {data}")
            line = f"lj.sample(('$_y', t), {site}, obs=$_y[t])"
            body.append(f"if not $_f[t - 1]:\n    {line}" if self.chance(0.2) else line)
        body.append(self.pick(["$_all.append(h)", "$_all.append(lj.deterministic(('$', t), h))"]))
        result, shape = self.pick([("h", inner), *[("np.stack($_all)", ("T", *inner))] * 2])
        lines = [*head, "for t in range(T):", indent("\n".join(body), "    "), f"$ = {result}"]
        self.define("\n".join(lines), shape)

    def panel(self) -> None:
        """A recurrence for each of several subjects, of uneven lengths and with `if`s on data."""
        starts, rates, shocks = self.array(("J",)), self.array(("J",)), self.array(("T", "J"))
        leaves = [f"{rates}[j]", f"{shocks}[t, j]", "$_x[t, j]", self.array(())]
        first, second = (self.step("h", "g", lambda: self.pick(leaves)) for _ in range(2))
        sometimes = f"        if $_f[t, j]:\n            h = {second}\n" * self.chance(0.5)
        self.act(
            f"$_x, $_f = {self.data(('T', 'J'))}, flags({self.seed()}, (T, J))\n"
            f"for j in range(min(J, 9)):\n    h, g = {starts}[j], 0.3\n"
            f"    for t in range({self.pick(['T', 'T - j', 'T - 3 * (j % 2)'])}):\n"
            f"        h, g = {first}, h\n{sometimes}"
            f"        lj.sample(('$', j, t), lj.Normal(h, 2), obs=$_x[t, j])"
        )

    def forward(self) -> None:
        """A forward algorithm on probabilities, in a loop or a scan, or nearly one."""
        moves, fits = self.array(("K", "K")), self.array(("T", "K"))
        moved = self.pick(["h @ $_A * e", "h @ ($_A * e)", "np.diag(e) @ $_A @ h", "(h * e) @ $_A"])
        moved = self.pick(["{0}"] * 6 + ["{0} + 0.1", "({0}) / h.sum()"]).format(moved)
        scale = self.pick(["h.sum()"] * 3 + ["(h @ $_A[0])", "h[0]", "1"])
        term = self.pick([f"np.log({scale})"] * 4 + ["np.log(h.sum())", "np.log(h[0] + 1)"])
        end = self.pick(["total"] * 3 + ["total + np.log(h.sum())", "total + h[0]"])
        loop = self.pick(
            [
                "for e in $_E:\n    (h, total), _ = $_step((h, total), e)",
                "(h, total), _ = lj.scan($_step, (h, total), $_E)",
            ]
        )
        self.act(
            f"$_A, $_E = np.exp(np.tanh({moves})) / K, np.exp(np.tanh({fits}))\n"
            f"def $_step(carry, e):\n    h, total = carry\n    h = {moved}\n"
            f"    return (h / {scale}, total + {term}), None\n"
            f"h, total = np.exp(np.tanh({self.array(('K',))})), 0.0\n{loop}\n"
            f"lj.factor('$', {'np.log(h.sum())' if scale == '1' else end})"
        )

    def forward_by_series(self) -> None:
        """Forward algorithms on logarithms, for series of uneven length."""
        moves, fits = self.array(("K", "K")), self.array(("T", "K"))
        loop = self.pick(
            [
                "for e in $_E:\n        h, _ = $_step(h, e)",
                "h, _ = lj.scan($_step, h, $_E)",
            ]
        )
        end = self.pick(["0"] * 3 + ["np.tanh(h[0])", "np.logaddexp.reduce(2 * h)"])
        self.act(
            f"def $_step(h, e):\n    return np.logaddexp.reduce(h[:, None] + {moves}) + e, None\n"
            f"for j in range(min(J, 9)):\n    h = {self.array(('K',))} * (j + 1)\n"
            f"    $_E = np.tanh({fits} + j)[min(j % 3, T - 1):]\n    {loop}\n"
            f"    lj.factor(('$', j), np.logaddexp.reduce(h) + {end})"
        )

    def change_point(self) -> None:
        """A table filled from two sides, for each place at which a series may change."""
        before, after = (self.array(self.pick([(), ("T",)])) for _ in range(2))
        test, axis = self.pick(["<", ">=", "==", "% 3 <"]), self.pick([0, 1, 1])
        self.define(
            f"$_table = np.where(np.arange(T) {test} np.arange(T)[:, None], {before}, {after})\n"
            f"$ = lj.Normal($_table, 2).logpdf({self.data(('T',))}).sum({axis}) / T",
            ("T",),
        )

    def summed_out(self) -> None:
        """Finite latents: one shared by all rows, one a row, one a group, or a Markov chain."""
        if self.discrete:
            return
        name, logits, means = self.name(), self.array(("2",)), self.array(("2",))
        prior, kind = f"lj.Categorical(logits={logits})", self.random.randrange(4)
        if kind == 3:
            self.discrete = {f"{name}[{t}]": ((), 2) for t in range(3)}
            self.act(
                f"z = 0\nfor t in range(3):\n"
                f"    z = lj.sample(('{name}', t), lj.Categorical(logits={logits} * (z + 0.5)))\n"
                f"    lj.sample(('$', t), lj.Normal(lj.asarray({means})[z], 1), obs=0.3 * t)"
            )
            return
        shape, rows = [((), "N"), (("3",), "3"), (("3",), "N")][kind]
        self.discrete = {name: (shape, 2)}
        chosen = f"z[index({self.seed()}, N, 3)]" if kind == 2 else "z"
        mean = f"lj.asarray({means})[{chosen}] + {self.array((rows,))}"
        self.act(
            f"z = lj.sample('{name}', {prior}, shape={spell(shape)})\n"
            f"lj.sample('$', lj.Normal({mean}, 1 + 0.5 * {chosen}), obs={self.data((rows,))})"
        )

    def use_loose_ends(self) -> None:
        """Makes the density depend on every computed array, through distinct weights."""
        for position, statement in enumerate(list(self.statements)):
            later = "\n".join(s.code for s in self.statements[position + 1 :])
            if statement.name and not re.search(rf"\b{statement.name}\b", later):
                weights = f"real({self.seed()}, {spell(statement.shape)})"
                self.act(f"lj.factor('$', np.sum({weights} * {statement.name}))")
                if self.chance(0.3):
                    self.act(f"lj.deterministic('$', 2 * {statement.name})")


FEATURES = {
    "latent": 3,
    "structured_latent": 1,
    "structured_factor": 1,
    "elementwise": 4,
    "array_op": 9,
    "observe": 4,
    "observe_with_holes": 1,
    "regression": 3,
    "patterned_design": 1,
    "observed_vectors": 1,
    "repeated_rows": 5,
    "branch": 1,
    "scan": 2,
    "coupled_scan": 1,
    "loop": 3,
    "panel": 1,
    "forward": 1,
    "forward_by_series": 1,
    "change_point": 1,
    "summed_out": 1,
}


def generate(seed: int, features: dict[str, int] = FEATURES) -> Program:
    writer = Writer(seed)
    writer.array(())
    count = writer.random.randint(1, 6)
    for feature in writer.random.choices(list(features), list(features.values()), k=count):
        getattr(writer, feature)()
    writer.use_loose_ends()
    return Program(writer.sizes, tuple(writer.statements), writer.discrete)
