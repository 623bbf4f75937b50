"""What a function's bytecode shows about the names that it uses."""

import dis
from collections.abc import Callable
from functools import lru_cache, partial
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

CONSTRUCTORS = ("__init__", "__post_init__", "__setstate__")
_ATTRIBUTE_READS = ("LOAD_ATTR", "LOAD_METHOD")
_STORES = ("STORE_SUBSCR", "STORE_SLICE", "STORE_ATTR", "DELETE_SUBSCR", "DELETE_ATTR")
_MUTATORS = ("append", "extend", "insert", "pop", "clear", "add", "update", "setdefault")
_COMPARISONS = ("IS_OP", "COMPARE_OP", "CONTAINS_OP")


class Facts(NamedTuple):
    """Of some code, and of the functions defined inside it."""

    globals: set[str]
    attributes: set[str]
    members: set[tuple[str, str]]  # ("x", "a") and ("x", "b") for `x.a.b`
    assigned_cells: set[str]
    assigned_globals: set[str]
    changed: set[str]  # as in `name[i] = x`, `name.count += 1` or `name.append(x)`
    changed_arguments: set[str]
    changed_attributes: set[str]  # as in `x.name = y` or `x.name.append(y)`
    compared: set[str]  # as in `x is name` or `x in (name, other)`


@lru_cache(maxsize=1024)
def facts_of(code: CodeType) -> Facts:
    facts = Facts(*(set() for _ in Facts._fields))
    # An expression starts where the name that it is built on does.
    loads: dict[Any, str] = {}
    owners: dict[Any, set[str]] = {}  # with the attributes read there
    second = ""  # Of two locals that one instruction loads, only the first has a place.
    for step in dis.get_instructions(code):
        op, name, (line, last_line, column, last_column) = step.opname, step.argval, _span(step)
        if op in _ATTRIBUTE_READS:
            facts.attributes.add(name)
            facts.members.add((loads.get((line, column), second), name))
            owners.setdefault((line, column), set()).add(name)
        elif words := _loaded(step):
            loads[line, column] = words[0]
            second = words[1] if len(words) > 1 else second
        if op in ("LOAD_GLOBAL", "LOAD_NAME"):
            facts.globals.add(name)
        elif op in ("STORE_DEREF", "DELETE_DEREF"):
            facts.assigned_cells.add(name)
        elif op in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            facts.assigned_globals.add(name)
        elif op in _STORES or (op in _ATTRIBUTE_READS and name in _MUTATORS):
            facts.changed.add(loads.get((line, column), second))
            facts.changed_attributes.update(
                [name] if op.endswith("ATTR") and op in _STORES else owners.get((line, column), ())
            )
        elif op in _COMPARISONS:
            inside = (at for at in loads if (line, column) <= at < (last_line, last_column))
            facts.compared.update(loads[at] for at in inside if at not in owners)
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    facts.changed_arguments.update(facts.changed.intersection(arguments))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            for mine, inner in zip(facts, facts_of(constant), strict=True):
                mine.update(inner)  # type: ignore[attr-defined]
    return facts


def _span(step: dis.Instruction) -> list[int]:
    return [number or 0 for number in step.positions or (0, 0, 0, 0)]


def _loaded(step: dis.Instruction) -> tuple[Any, ...]:
    """The names that an instruction loads. Newer Pythons load two locals in one."""
    if "LOAD" not in step.opname or "CONST" in step.opname:
        return ()
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def is_result_dropped(caller: FrameType) -> bool:
    """Whether the call that a frame is making is a statement by itself."""
    after = caller.f_code.co_code[caller.f_lasti + 2 :: 2]
    return next((dis.opname[op] for op in after if dis.opname[op] != "CACHE"), "") == "POP_TOP"


def set_cells(function: FunctionType) -> dict[str, CellType]:
    """The cells of a closure that have a value."""
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell for name, cell in cells if _is_set(cell)}


def read_cells(function: FunctionType) -> dict[str, CellType]:
    """Those that the function leaves alone."""
    assigned = facts_of(function.__code__).assigned_cells
    return {name: cell for name, cell in set_cells(function).items() if name not in assigned}


def _is_set(cell: CellType) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return False
    return True


def outside_readers(function: FunctionType) -> list[Callable[[], Any]]:
    """A getter for all that a function's own code reads from its defaults, closure and globals."""
    cells, names = read_cells(function).values(), facts_of(function.__code__).globals
    return [
        *[partial(getattr, function, name) for name in ("__defaults__", "__kwdefaults__")],
        *[partial(getattr, cell, "cell_contents") for cell in cells],
        *[partial(function.__globals__.get, name) for name in names],
    ]


def outside_values(function: FunctionType) -> list[Any]:
    """What those give now."""
    return [read() for read in outside_readers(function)]


def reads_argument(function: Any, name: str) -> bool:
    """Whether a function's code may use an argument for anything but its length or shape."""
    code = getattr(function, "__code__", None)
    if code is None or name not in code.co_varnames or name in code.co_cellvars:
        return True
    words = [word for step in dis.get_instructions(code) for word in _loaded(step)]
    neighbours = zip(["", *words], words, [*words[1:], ""], strict=False)
    return any(
        word == name and before != "len" and after not in ("shape", "size")
        for before, word, after in neighbours
    )
