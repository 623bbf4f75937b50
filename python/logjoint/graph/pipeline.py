"""The order of the passes. Each can be switched off by leaving its name out."""

from collections.abc import Sequence

from logjoint.graph.batching import batch
from logjoint.graph.builder import Builder, Rule, rules_paused
from logjoint.graph.derivative import pull_back
from logjoint.graph.lowering.lower import lower
from logjoint.graph.lowering.program import Program
from logjoint.graph.lowering.repeats import repeat_in_blocks
from logjoint.graph.lowering.threads import split_large_steps
from logjoint.graph.node import Node, constant, placeholder, substitute
from logjoint.graph.ops.deferred import spelt_out
from logjoint.graph.ops.movement import reshape, rows, stack, zeros
from logjoint.graph.ops.reduction import reduce_sum
from logjoint.graph.passes.care import Care
from logjoint.graph.passes.coupled import as_coupled_recurrence
from logjoint.graph.passes.depths import Depths
from logjoint.graph.passes.expand import expand
from logjoint.graph.passes.finite_tests import without_finite_tests
from logjoint.graph.passes.functions import elementary
from logjoint.graph.passes.functions.exponentials import merge_exponentials
from logjoint.graph.passes.idle_cells import with_tame_idle_cells
from logjoint.graph.passes.known_cells import with_known_cells
from logjoint.graph.passes.product_order import with_cheapest_products
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.records import with_records
from logjoint.graph.passes.rewrite import rewrite
from logjoint.graph.passes.rules import (
    bounded,
    gathers,
    indicators,
    partial_sums,
    picks,
    products,
    scatters,
    short_axes,
    simplify,
    small_factors,
    transposes,
    waves,
)
from logjoint.graph.passes.sparse_scans import with_sparse_scans
from logjoint.graph.passes.terms.regroup import regroup_terms
from logjoint.graph.passes.unit_axes import without_unit_axes
from logjoint.graph.passes.vectorise import vectorise

Passes = frozenset[str]
ALL_PASSES: Passes = frozenset(
    (
        "vectorise",
        "products",
        "simplify",
        "short_axes",
        "expand",
        "terms",
        "squares",
        "rows",
        "scans",
        "elementary",
        "threads",
        "machine_code",
    )
)
_ALSO_WHEN_CAREFUL = frozenset(("threads",))


def vectorised(roots: Sequence[Node], passes: Passes) -> list[Node]:
    return vectorise(list(roots)) if "vectorise" in passes else spelt_out(roots)


def _before_expanding(roots: Sequence[Node], passes: Passes) -> Sequence[Node]:
    roots = without_unit_axes(roots) if "simplify" in passes else roots
    return with_cheapest_products(roots) if "products" in passes else roots


def _rules(
    passes: Passes, ranges: Ranges, of_adjoints: bool = False, with_indices: bool = False
) -> dict[str, list[Rule]]:
    tables: list[dict[str, list[Rule]]] = []
    if "simplify" in passes:
        finite = bounded.rules(ranges, of_adjoints)
        tables += [indicators.rules(ranges)] if with_indices else []
        tables += [finite, transposes.RULES, gathers.RULES, scatters.RULES]
        tables += [products.RULES, simplify.RULES, waves.RULES]
        tables += [] if of_adjoints else [picks.rules(ranges), partial_sums.rules(ranges)]
    if "short_axes" in passes:
        tables.append(short_axes.RULES_FOR_ADJOINTS if of_adjoints else short_axes.RULES)
        tables.append(small_factors.RULES)
    if "elementary" in passes and of_adjoints:
        tables.append(elementary.RULES_FOR_ADJOINTS)
    rules: dict[str, list[Rule]] = {}
    for table in (*tables, elementary.REQUIRED_RULES):
        for op, each in table.items():
            rules.setdefault(op, []).extend(each)
    return rules


def _care(passes: Passes) -> Care:
    return Care.FAST if "expand" in passes else Care.EXACT


def function_program(
    inputs: Sequence[Node], outputs: Sequence[Node], passes: Passes, careful: bool
) -> Program:
    passes &= _ALSO_WHEN_CAREFUL if careful else ALL_PASSES
    ranges, outputs = Ranges(), _before_expanding(outputs, passes)
    with Builder(_rules(passes, ranges, with_indices=True)):
        outputs = expand(outputs, _care(passes), is_density=False, ranges=ranges)
        if "elementary" in passes:
            outputs = rewrite(outputs, elementary.for_functions)
    return _lowered(inputs, outputs, passes)


def density_program(
    x: Node,
    free: int,
    log_density: Node,
    passes: Passes,
    careful: bool,
    points: int = 0,
    fixed: Sequence[Node] = (),
) -> Program:
    """Gives the value, its gradient by the first `free` elements, and the sum of all of those.

    The values of `fixed` follow those of x in the one input.
    With a number of `points`, it does so for that many at once, with lanes across them.
    """
    passes &= _ALSO_WHEN_CAREFUL if careful else ALL_PASSES
    depths, ranges = Depths(), Ranges(finite=[x, *fixed])
    # Before a family sees the product, and again once logarithms have stopped using the factors.
    merged = merge_exponentials if "simplify" in passes else list
    if "simplify" in passes:
        log_density = without_finite_tests(log_density)
        (log_density,) = with_known_cells(with_tame_idle_cells([log_density]), ranges)
    (log_density,) = merged(_before_expanding([log_density], passes))
    with Builder(_rules(passes, ranges, with_indices=True)) as builder:
        (value,) = expand([log_density], _care(passes), is_density=True, ranges=ranges)
        builder.rules = _rules(passes, ranges)  # Later passes make designs on purpose.
        (value,) = merged([value])
        if "scans" in passes and not points:
            value = with_sparse_scans(value, ranges)
        if "terms" in passes:
            value = regroup_terms(value, passes, depths, ranges)
        builder.rules = _rules(passes, ranges, of_adjoints=True)
        gradient = zeros((0,))
        if free:
            if "scans" in passes and not points:
                value = with_records(value)
            gradient = rows(pull_back([value], [constant(1.0)], [x], careful)[0], 0, free)
        outputs = [value, gradient, _check(value, gradient, depths)]
        if "scans" in passes and not points:
            outputs = rewrite(outputs, as_coupled_recurrence)
        if "elementary" in passes:
            outputs = elementary.for_densities(outputs)
        elif "expand" in passes:
            outputs = rewrite(outputs, elementary.without_derivative_marks)
        if fixed:
            x, outputs = _with_one_input([x, *fixed], outputs)
        if points:
            one, x = x, placeholder((points, x.size), "x")
            # With its short axes spelt out, all the work on a point stays in registers.
            builder.rules = _rules(passes, Ranges(finite=[x]))
            value, gradient, check = outputs
            slopes = [reshape(rows(gradient, k, k + 1), ()) for k in range(free)]
            value, check, *slopes = batch([value, check, *slopes], {one: x})
            outputs = [value, stack(slopes, axis=1) if free else gradient, check]
    return _lowered([x], outputs, passes)


def _with_one_input(inputs: Sequence[Node], outputs: Sequence[Node]) -> tuple[Node, list[Node]]:
    flat, start, pieces = placeholder((sum(node.size for node in inputs),), "x"), 0, {}
    for node in inputs:
        pieces[node] = reshape(rows(flat, start, start + node.size), node.shape)
        start += node.size
    with rules_paused():
        return flat, substitute(outputs, pieces)


def _check(value: Node, gradient: Node, depths: Depths) -> Node:
    by_shape: dict[tuple[int, ...], list[Node]] = {}
    for part in gradient.args if gradient.op == "assemble" else [gradient]:
        by_shape.setdefault(part.shape, []).append(part)
    return depths.add_up([value, *(reduce_sum(depths.add_up(x)) for x in by_shape.values())])


def _lowered(inputs: Sequence[Node], outputs: Sequence[Node], passes: Passes) -> Program:
    program = lower(inputs, outputs)
    if "scans" in passes:
        program = repeat_in_blocks(program)
    return split_large_steps(program) if "threads" in passes else program
