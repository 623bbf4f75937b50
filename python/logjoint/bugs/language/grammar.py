"""The grammar of BUGS programs, in the spellings of WinBUGS, OpenBUGS, JAGS and JuliaBUGS."""

import re
from dataclasses import replace
from typing import Any

import lark

from logjoint.bugs.language.dialects import Reading
from logjoint.bugs.language.operators import Operator, build_tree, first_too_deep
from logjoint.bugs.language.syntax import (
    Bounds,
    Call,
    Expression,
    Loop,
    Number,
    Program,
    Reference,
    Relation,
    parts,
)
from logjoint.bugs.limits import MAX_DIMENSIONS, MAX_NESTING, MAX_TEXT
from logjoint.bugs.parsing import parse, position
from logjoint.bugs.source import Position, Source

# Keywords are told from names by what follows, since `var`, `data`, `end` and `T` are all in use
# as names. Precedence is left to `operators`, because it depends on the dialect.
_GRAMMAR = r"""
start: [declarations] [data] (_MODEL body "}" | _BEGIN body _END | body)
declarations: (_VAR reference ("," reference)* ";"?)+
data: _DATA body "}"
body: (relation | loop | ";")*
loop: _FOR "(" NAME _IN expression ")" "{" body "}"
    | _FOR NAME _IN expression body _END -> julia_loop
relation: reference "~" call bounds* -> stochastic
    | reference ARROW expression -> logical
    | NAME "(" reference ")" ARROW expression -> linked
bounds: BOUNDS [expression] "," [expression] ")"
expression: _operand ((SIGN | OPERATOR) _operand)*
_operand: prefix* (number | reference | call | "(" expression ")")
prefix: SIGN | NOT
number: NUMBER
reference: NAME ("[" index ("," index)* "]")?
index: [expression]
call: NAME "(" (expression ("," expression)*)? ")"

_MODEL.2: /(model\s*;?\s*)?\{/
_BEGIN.2: /@bugs\s+begin\b/
_DATA.2: /data\s*\{/
_VAR.2: /var\s+(?=[^\W\d_])/
_FOR.2: /for(?![\w.])/
_IN.2: /in(?![\w.])/
_END.2: /end(?![\w.]|\s*(\[|<-|=|~))/
BOUNDS.2: /[TCI]\s*\(/
ARROW: /<-|=(?!=)/
SIGN: /[-+]/
NOT: /!(?!=)/
OPERATOR: /\|\||&&|[<>=!]=|<(?!-)|[>*\/^:]|%[^%\s]*%/
NAME: /[^\W\d_][\w.]*/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?(?![\w.])/
%ignore /\s+/
"""
_WORDS = {
    "_MODEL": "'model {'",
    "_BEGIN": "'model {'",
    "_DATA": "'data {'",
    "_VAR": "'var'",
    "_FOR": "'for'",
    "_IN": "'in'",
    "_END": "'end'",
    "BOUNDS": "'T(,)'",
    "ARROW": "'<-'",
    "SIGN": "a sign",
    "NOT": "a sign",
    "OPERATOR": "an operator",
    "NAME": "a name",
    "NUMBER": "a number",
}
_COMMENTS = re.compile(r"#[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_REFUSED = {
    r"(?<![\w.])(if|while)\s*\(": "BUGS has no if or while: use ifelse(), step() or equals()",
    r"(?<![\w.])list\s*\(": "data and initial values go in files of their own, not after the model",
    r"(?<![\w.])[DF]\s*\([^()]*\)\s*<-": "differential equations and functionals are not supported",
}
_TOO_DEEP = f"operations or loops are nested more than {MAX_NESTING} deep, which is the limit"
# Loops that have no brackets to count.
_REFUSED[rf"(?:\bfor\s++\w++\s++in\b[^\n<=~]{{1,99}}+\n\s*+){{{MAX_NESTING + 1}}}"] = _TOO_DEEP
_INVERSE_LINKS = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}


def parse_program(source: Source, reading: Reading) -> Program:
    if len(source.text) > MAX_TEXT:
        raise source.at(MAX_TEXT).error(
            f"the text is longer than the limit of {MAX_TEXT:,} characters"
        )
    for comment in _COMMENTS.finditer(source.text):
        if comment[0].startswith("/*") and not comment[0][2:].endswith("*/"):
            raise source.at(comment.start()).error("this comment is never closed with */")
    source = source.blanked(_COMMENTS)
    for pattern, problem in _REFUSED.items():
        if match := re.search(pattern, source.text):
            raise source.at(match.start()).error(problem)
    source.check_nesting()
    if (offset := first_too_deep(source.text, reading)) is not None:
        raise source.at(offset).error(_TOO_DEEP)
    program: Program = parse(_GRAMMAR, source, _Builder(source, reading), _WORDS)
    if not program.model:
        raise source.at(0).error("the model has no statements")
    return program


@lark.v_args(inline=True)
class _Builder(lark.visitors.Transformer_NonRecursive[lark.Token, Program]):
    def __init__(self, source: Source, reading: Reading) -> None:
        super().__init__()
        self.source, self.reading = source, reading

    def _at(self, token: lark.Token) -> Position:
        return position(self.source, token)

    def start(self, declared: Any, data: Any, model: list[Relation]) -> Program:
        if declared is not None or data is not None:
            self.reading.only_in("jags")
        return Program(declared or [], data or [], model)

    def declarations(self, *references: Reference) -> list[Reference]:
        return list(references)

    def data(self, body: list[Relation]) -> list[Relation]:
        return body

    def body(self, *statements: list[Relation]) -> list[Relation]:
        return [relation for statement in statements for relation in statement]

    def loop(self, counter: lark.Token, values: Expression, body: list[Relation]) -> list[Relation]:
        _check_depth(values)
        if any(len(relation.loops) >= MAX_NESTING for relation in body):
            raise self._at(counter).error(_TOO_DEEP)
        loop = Loop(str(counter), values)
        return [replace(relation, loops=(loop, *relation.loops)) for relation in body]

    def julia_loop(self, counter: lark.Token, values: Expression, body: Any) -> list[Relation]:
        self.reading.only_in("bugs")
        return self.loop(counter, values, body)

    def stochastic(self, target: Reference, call: Call, *bounds: Bounds) -> list[Relation]:
        _check_depth(target, call, *(side for pair in bounds for side in (pair.lower, pair.upper)))
        return [Relation(target, call, True, bounds)]

    def logical(self, target: Reference, _: lark.Token, value: Expression) -> list[Relation]:
        _check_depth(target, value)
        return [Relation(target, value, False)]

    def linked(self, link: lark.Token, target: Any, arrow: Any, value: Any) -> list[Relation]:
        if link not in _INVERSE_LINKS:
            raise self._at(link).error(
                f"{link} is not a link function: the left side takes {', '.join(_INVERSE_LINKS)}"
            )
        return self.logical(target, arrow, Call(_INVERSE_LINKS[link], (value,), self._at(link)))

    def bounds(self, opening: lark.Token, lower: Any, upper: Any) -> Bounds:
        if opening[0] == "C":
            self.reading.only_in("bugs")
        return Bounds(opening[0], lower, upper, self._at(opening))

    def expression(self, *items: Any) -> Expression:
        run = [
            Operator(str(item), self._at(item)) if isinstance(item, lark.Token) else item
            for item in items
            if item is not None
        ]
        return build_tree(run, self.reading)

    def prefix(self, sign: lark.Token) -> Operator | None:
        return None if sign == "+" else Operator("!" if sign == "!" else "negative", self._at(sign))

    def number(self, token: lark.Token) -> Number:
        return Number(float(token), self._at(token))

    def reference(self, name: lark.Token, *indices: Expression | None) -> Reference:
        if len(indices) > MAX_DIMENSIONS:
            raise self._at(name).error(f"{name} has more than {MAX_DIMENSIONS} indices, the limit")
        return Reference(str(name), indices, self._at(name))

    def index(self, expression: Expression | None) -> Expression | None:
        return expression

    def call(self, name: lark.Token, *arguments: Expression) -> Call:
        return Call(str(name), arguments, self._at(name))


def _check_depth(*roots: Expression | None) -> None:
    level = [root for root in roots if root is not None]
    for _ in range(MAX_NESTING):
        level = [part for item in level for part in parts(item) if part is not None]
        if not level:
            return
    raise level[0].position.error(_TOO_DEEP)
