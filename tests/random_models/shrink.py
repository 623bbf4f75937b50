"""Cuts a failing model down to a small one that fails the same check."""

import ast
import copy
from collections.abc import Callable, Iterator
from dataclasses import replace

from .program import Program, Statement, mentions, spell
from .writer import LENGTHS


def without(program: Program, position: int) -> Program:
    """Drops a statement and those that use what it defines."""
    kept, gone = list(program.statements[:position]), [program.statements[position].name]
    for statement in program.statements[position + 1 :]:
        if any(name and mentions(statement.code, name) for name in gone):
            gone.append(statement.name)
        else:
            kept.append(statement)
    code = "\n".join(statement.code for statement in kept)
    discrete = {k: v for k, v in program.discrete.items() if mentions(code, k.partition("[")[0])}
    return replace(program, statements=tuple(kept), discrete=discrete)


def simpler_code(code: str) -> Iterator[str]:
    """The code with one inner statement dropped, or one operation replaced by an operand."""
    tree = ast.parse(code)
    for number, node in enumerate(ast.walk(tree)):
        for field, value in ast.iter_fields(node):
            children = value if isinstance(value, list) else [value]
            for place, child in enumerate(children):
                if isinstance(child, ast.stmt) and len(children) > 1:
                    options = [[]]
                elif isinstance(child, ast.BinOp):
                    options = [[child.left], [child.right]]
                elif isinstance(child, ast.Call) and ast.unparse(child).startswith(("np.", "spec")):
                    options = [[operand] for operand in child.args]
                else:
                    continue
                for option in options:
                    changed = copy.deepcopy(tree)
                    after = [*children[:place], *option, *children[place + 1 :]]
                    parent = list(ast.walk(changed))[number]
                    setattr(parent, field, after if isinstance(value, list) else after[0])
                    yield ast.unparse(changed)


def candidates(program: Program) -> Iterator[Program]:
    """Smaller programs, the boldest cuts first."""
    for position in reversed(range(len(program.statements))):
        yield without(program, position)
    for position, old in enumerate(program.statements):
        plain = f"{old.name} = lj.sample('{old.name}', lj.Normal(0, 1), shape={spell(old.shape)})"
        if old.name and "lj.Normal(0, 1), shape" not in old.code:
            yield program.with_statement(position, Statement(plain, old.name, old.shape))
    for name, size in program.sizes.items():
        for shorter in [n for n in LENGTHS if 0 < n < size and mentions(program.source(), name)]:
            yield replace(program, sizes=program.sizes | {name: shorter})
    for position, old in enumerate(program.statements):
        for code in simpler_code(old.code):
            yield program.with_statement(position, replace(old, code=code))


def shrink(program: Program, still_fails: Callable[[Program], bool], tries: int = 400) -> Program:
    """Takes each cut that keeps the failure, in sweeps, until one sweep finds none."""
    progress = True
    while progress:
        progress, position = False, 0
        options = list(candidates(program))
        while position < len(options) and tries:
            tries -= 1
            if still_fails(options[position]):
                program, progress = options[position], True
                options = list(candidates(program))
            else:
                position += 1
    return program
