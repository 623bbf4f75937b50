"""Draws a random model from a seed."""

import re

from . import tables
from .program import Program, spell
from .recurrences import RecurrenceWriter


class FeatureWriter(RecurrenceWriter):
    """Each method adds one feature to the model."""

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
            lambda: f"np.exp(np.tanh(coarse({seed}, (N, 1)) @ {self.array(('1',))}))",
            lambda: f"np.where(flags({seed}, N), 1 + {self.array(())} ** 2, 0.7)",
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

    def banded_rows(self) -> None:
        """Any likelihood on rows that pick most cells of tables, and cells close to those."""
        table = self.pick([tables.CONTINUOUS[:5], tables.CONTINUOUS, tables.OBSERVED_ONLY])
        template, data = self.pick(table)
        order = self.pick(["np.arange(N)", f"np.argsort(real({self.seed()}, N))"])
        lag = self.pick(["1", "3", f"index({self.seed()}, N, 2)[$_at]"])
        choices = [
            lambda: f"{self.array(('N',))}[$_at]",
            lambda: f"{self.array(('N',))}[($_at + {lag}) % N]",
            lambda: f"{self.data(('N',))}[$_at]",
            lambda: self.array(()),
        ]
        distribution = self.fill(template, lambda: self.pick(choices)(), self.pick([0, 0, 1]))
        self.act(
            f"$_at = {order}[real({self.seed()}, N) < {self.pick([0.6, 1, 9])}]\n"
            f"lj.sample('$', {distribution}, obs=({data.format(i=self.seed(), s='N')})[$_at])"
        )

    def branch(self) -> None:
        if sum(s.code.startswith("if ") for s in self.statements) < 2:
            shape = self.shape()
            test = self.fill(f"{self.array(())} > {{c}} / 3", str, 0)
            first, second = (
                f"{self.array(shape)} * {self.fill('{a}', self.broadcasting(shape), 2)}"
                for _ in range(2)
            )
            self.define(f"if {test}:\n    $ = {first}\nelse:\n    $ = {second}", shape)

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
    "banded_rows": 2,
    "branch": 1,
    "scan": 2,
    "coupled_scan": 1,
    "loop": 3,
    "panel": 1,
    "forward": 1,
    "forward_by_series": 1,
    "ratings": 1,
    "change_point": 1,
    "summed_out": 1,
}


def generate(seed: int, features: dict[str, int] = FEATURES) -> Program:
    writer = FeatureWriter(seed)
    writer.array(())
    count = writer.random.randint(1, 6)
    for feature in writer.random.choices(list(features), list(features.values()), k=count):
        getattr(writer, feature)()
    writer.use_loose_ends()
    return Program(writer.sizes, tuple(writer.statements), writer.discrete)
