"""Turns a flat run of operands and operators into a tree, by the dialect's precedence."""

import re
from collections import Counter
from typing import NamedTuple

from logjoint.bugs.language.dialects import Reading
from logjoint.bugs.language.syntax import Call, Expression
from logjoint.bugs.limits import MAX_NESTING
from logjoint.bugs.source import Position

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_PRECEDENCE = {
    "||": 1,
    "&&": 2,
    "!": 3,
    **dict.fromkeys(_COMPARISONS, 4),
    "+": 6,
    "-": 6,
    "*": 7,
    "/": 7,
    "%*%": 8,
    "negative": 10,
    "^": 11,
}
_RANGE_PRECEDENCE = {"bugs": 5, "jags": 9}
_LONGEST_SUM = 1000
_TOKENS = re.compile(r"(?P<operand>[\d.]+[eE][-+]\d+|[\w.]+)|<-|\|\||&&|[<>=!]=|%[^%\s]*%|\S")
_IN_BUGS = {"+", "-", "*", "/", ":", "negative"}


class Operator(NamedTuple):
    symbol: str
    position: Position

    @property
    def is_prefix(self) -> bool:
        return self.symbol in ("!", "negative")


def _precedence(reading: Reading) -> dict[str, int]:
    return _PRECEDENCE | {":": _RANGE_PRECEDENCE[reading.dialect]}


def first_too_deep(text: str, reading: Reading) -> int | None:
    """Where a run of operators of one precedence passes the limit on nesting, without parsing."""
    precedence = _precedence(reading)
    counts: list[Counter[int]] = [Counter()]  # in each open bracket
    after_operand = False
    for token in _TOKENS.finditer(text):
        word, is_operand = token[0], token.lastgroup == "operand"
        if word in "([{":
            counts.append(Counter())
        elif word in ")]}":
            counts, is_operand = counts[:-1] or counts, True
        elif is_operand or word not in precedence:
            if after_operand or not is_operand:
                counts[-1].clear()
        elif after_operand or word != "+":
            level, own = (
                precedence[word if after_operand or word != "-" else "negative"],
                counts[-1],
            )
            for tighter in [x for x in own if x > level] if after_operand else ():
                del own[tighter]
            own[level] += 1
            if own[level] > MAX_NESTING * (_LONGEST_SUM if level == precedence["+"] else 1):
                return token.start()
        after_operand = is_operand
    return None


def build_tree(items: list[Expression | Operator], reading: Reading) -> Expression:
    operators = [item for item in items if isinstance(item, Operator)]
    symbols = {operator.symbol for operator in operators}
    precedence = _precedence(reading)
    for operator in operators:
        if operator.symbol not in precedence:
            raise operator.position.error(f"there is no operator {operator.symbol}")
        if operator.symbol == ":" and symbols & {"+", "-", "*", "/"}:
            reading.is_jags(
                operator.position,
                "1:n-1 is 1:(n-1) in BUGS but (1:n)-1 in JAGS; brackets would settle it",
            )
    if symbols - _IN_BUGS:
        reading.only_in("jags")
    operands: list[Expression] = []
    waiting: list[Operator] = []
    for item in items:
        if not isinstance(item, Operator):
            operands.append(item)
            continue
        # A power groups from the right, so it leaves an earlier one waiting.
        while waiting and not item.is_prefix and item.symbol != "^":
            if precedence[waiting[-1].symbol] < precedence[item.symbol]:
                break
            if item.symbol in _COMPARISONS and waiting[-1].symbol in _COMPARISONS:
                raise item.position.error("comparisons cannot be chained: join them with &&")
            _reduce(waiting.pop(), operands)
        waiting.append(item)
    while waiting:
        _reduce(waiting.pop(), operands)
    return operands[0]


def _reduce(operator: Operator, operands: list[Expression]) -> None:
    symbol, right = operator.symbol, operands.pop()
    if operator.is_prefix:
        operands.append(Call(symbol, (right,), operator.position))
        return
    left = operands.pop()
    if symbol in ("+", "-") and isinstance(left, Call) and left.name == "-":
        first, second = left.arguments
        left = Call("+", (first, Call("negative", (second,), left.position)), left.position)
    # A long sum is one call, so that its length does not count as nesting.
    if (
        symbol in ("+", "-")
        and isinstance(left, Call)
        and left.name == "+"
        and len(left.arguments) < _LONGEST_SUM
    ):
        term = right if symbol == "+" else Call("negative", (right,), operator.position)
        operands.append(Call("+", (*left.arguments, term), left.position))
    else:
        operands.append(Call(symbol, (left, right), operator.position))
