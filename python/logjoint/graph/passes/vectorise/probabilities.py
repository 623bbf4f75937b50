"""Restates a forward algorithm on probabilities as one on logarithms, which `forward` then finds.

Logarithms are the slower way otherwise, so the restated graph is kept only if that succeeds.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from logjoint.graph import build as g
from logjoint.graph.batching import Batcher
from logjoint.graph.builder import Builder
from logjoint.graph.node import Node, topological
from logjoint.graph.ops.recurrence import Course
from logjoint.graph.ops.scan import scan_states
from logjoint.graph.ops.scan_body import Body
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.rules.simplify import compact
from logjoint.graph.passes.vectorise.chains import Chain
from logjoint.graph.passes.vectorise.table import Table, all_equal
from logjoint.graph.passes.vectorise.weights import Logarithms, NotForwardError, guarded_log

_SUMS = frozenset(("add", "sum", "matmul"))
_STEP_OPS = _SUMS | {"mul", "div", "view", "broadcast", "gather", "assemble"}
_MOST_CHAINS = 8  # Each takes a pass over the whole graph.


def loops_as_markov_chains(
    roots: Sequence[Node],
    table: Table,
    chains: Sequence[Chain],
    vectorise: Callable[[Sequence[Node]], list[Node]],
) -> list[Node] | None:
    """The roots vectorised, if all that recurs in them is forward algorithms on probabilities."""
    if len(roots) > 1 or not 0 < len(chains) <= _MOST_CHAINS:
        return None
    (root,), nodes = roots, table.nodes
    for chain in chains:
        restated = _loop_on_logarithms(
            root, map(nodes.__getitem__, chain.nodes.tolist()), nodes[chain.ends[1]]
        )
        if restated is None:
            return None
        root = restated
    result = vectorise([root])
    ops = {node.op for node in topological(result)}
    return result if "markov" in ops and "scan" not in ops else None


def _loop_on_logarithms(root: Node, chain: Iterable[Node], start: Node) -> Node | None:
    """The root, given the nodes that recur in a Python loop and an early one among them."""
    if _may_be_steps(chain):
        with suppress(NotForwardError), Builder():
            logs = Logarithms()
            if _is_not_negative(start, logs.ranges):
                return logs.total(root, start, guarded_log(start))
    return None


def scan_on_logarithms(root: Node, scan: Node) -> Node | None:
    body: Body = scan.attr
    step = [x for x in topological(body.results) if x.args]
    if not _may_be_steps(step) or body.course.backwards or body.course.length < 3:
        return None
    with suppress(NotForwardError), Builder():
        logs = Logarithms()
        inits, steps, shared = body.split(scan.args)
        carries, by_step = [g.placeholder(x.shape) for x in body.carries], dict[Node, Node]()
        for x, value in zip(body.shared, shared, strict=True):
            logs.factors[x] = logs.terms(value)
        for x, every in zip(body.steps, steps, strict=True):
            logs.factors[x] = [_at_a_step(term, every, by_step) for term in logs.terms(every)]
        if logs.follow(step, dict(zip(body.carries, carries, strict=True))):
            return None
        results, scale = [logs.of(y) for y in body.results], logs.scale_of(body.results)
        if scale and (logs.inflows or len(logs.divisors) > 1):
            return None
        # The last step is wanted only for its total, if it rescales.
        length = body.course.length - bool(scale)
        xs = {x: g.rows(every, 0, length) for x, every in by_step.items()}
        states = scan_states(carries, results, list(map(logs.of, inits)), xs, Course(length))
        if scale is None:
            flat = g.concatenate([g.reshape(x, (x.size,)) for x in states])
            return Logarithms().total(root, scan, flat)
        rows = (*zip(carries, states, strict=True), *by_step.items())
        last = {x: g.reshape(g.rows(every, length, length + 1), x.shape) for x, every in rows}
        total = g.reshape(g.substitute([scale], last)[0], ())
        if sums := _sums_of_log_totals(root, scan, logs.divisors[scale]):
            return g.substitute([root], dict.fromkeys(sums, total))[0]
    return None


def _is_not_negative(weight: Node, ranges: Ranges) -> bool:
    """Its own range does not tell, once it has been divided by a total that might be 0."""
    order = topological([weight], lambda x: x.op not in _STEP_OPS or ranges[x].lowest >= 0)
    return all(x.op in _STEP_OPS or ranges[x].lowest >= 0 for x in order)


def _may_be_steps(nodes: Iterable[Node]) -> bool:
    ops = {node.op for node in nodes}
    return ops <= _STEP_OPS and not ops.isdisjoint(_SUMS)


def _at_a_step(term: Node, every: Node, by_step: dict[Node, Node]) -> Node:
    """One row of a term that broadcasts to `every`: itself, or else a new input of the step."""
    term = compact(term)
    if term.ndim < every.ndim or term.shape[0] == 1:
        return g.reshape(term, term.shape[term.ndim == every.ndim :])
    by_step[row := g.placeholder(term.shape[1:])] = term
    return row


def _sums_of_log_totals(root: Node, scan: Node, divisor: Node) -> list[Node]:
    """The nodes that add up, over all steps, the logarithm of what a step divides by."""
    body: Body = scan.attr
    _, steps, shared = body.split(scan.args)
    batcher = Batcher(body.course.length)
    before = map(body.course.before, body.states(scan))
    for x, every in zip((*body.carries, *body.steps), (*before, *steps), strict=True):
        batcher.bind(x, every)
    logarithms = g.substitute(
        [g.apply("log", divisor)], dict(zip(body.shared, shared, strict=True))
    )
    total = g.reduce_sum(batcher.stacked(logarithms)[0])
    return [x for x in topological([root]) if x.op == "sum" and all_equal([x, total])]
