"""Products as powers of their factors."""

import functools

from logjoint.graph.node import Node, apply, constant

_MOST_FACTORS = 32

Powers = dict[Node, int]


def factors_of(node: Node) -> tuple[int, Powers]:
    """A sign, and the power of each factor. A scalar within an array's product stays whole."""
    sign, powers, stack = 1, Powers(), [(node, 1)]
    for _ in range(_MOST_FACTORS):
        if not stack:
            break
        x, power = stack.pop()
        if x.op not in ("mul", "square", "reciprocal", "neg") or x.size == 1 < node.size:
            # Powers of opposite sign do not cancel, since the factor may be 0.
            if powers.get(x, 0) * power < 0:
                return 1, {node: 1}
            powers[x] = powers.get(x, 0) + power
            continue
        sign *= -1 if x.op == "neg" and power % 2 else 1
        stack += [
            (arg, power * {"square": 2, "reciprocal": -1}.get(x.op, 1)) for arg in x.args[::-1]
        ]
    return (1, {node: 1}) if stack else (sign, powers)


def product_of(powers: Powers) -> Node:
    def raised(x: Node, power: int) -> Node:
        if power < 0:
            return raised(apply("reciprocal", x), -power)
        if power == 1:
            return x
        even = apply("square", raised(x, power // 2))
        return even * x if power % 2 else even

    smallest_first = sorted(powers, key=lambda x: x.size)
    factors = [raised(x, powers[x]) for x in smallest_first]
    return functools.reduce(Node.__mul__, factors) if factors else constant(1.0)
