"""The features of a random model that are loops and scans."""

import re
from textwrap import indent

from . import tables
from .writer import LONG, Leaf, Writer


class RecurrenceWriter(Writer):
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
                "np.maximum(0.1, 0.3 * h + {a}) ** (0.4 * {u})",
                "np.where({a} > 0.1, h / (1 + h**2) ** {u}, np.tanh(h))",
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

    def ratings(self) -> None:
        """A scan that updates two elements of a wide carry at each step."""
        start = self.pick(["np.zeros(24)", self.array(("24",))])
        gain = self.pick([self.array(()), "0.3"])
        self.define(
            f"def $_step(h, x):\n    signs, won = x\n"
            f"    error = {self.pick(['won - np.tanh(signs @ h)', 'won - 0.4 * (signs @ h)'])}\n"
            f"    return h + 0.2 * np.tanh({gain}) * signs * error, error\n"
            f"$_signs = np.subtract(*np.eye(24)[index({self.seed()}, (2, T), 24)])\n"
            f"$ = lj.scan($_step, {start}, ($_signs, {self.array(('T',))}))[1]",
            ("T",),
        )
