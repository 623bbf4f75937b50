"""Matrix products and contractions: @, dot, einsum, tensordot, outer, kron."""

import functools
import math
import string
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from logjoint.graph import build as g
from logjoint.graph.passes import quadratic_forms
from logjoint.graph.tracing.concrete import BOOL
from logjoint.graph.tracing.dispatch import UFUNCS, implements
from logjoint.graph.tracing.reductions import total
from logjoint.graph.tracing.traced import Traced, as_traced, common_dtype
from logjoint.graph.tracing.ufunc_methods import added_up
from logjoint.graph.tracing.ufuncs import truth, ufunc

# An array and one label for each of its axes.
Labelled = tuple[Traced, list[Any]]


@ufunc("matmul")
def matmul(a: Traced, b: Traced) -> Traced:
    if not a.shape or not b.shape:
        raise ValueError("a scalar has no matrix product; use *")
    if a.shape[-1] != (inner := b.shape[-min(b.ndim, 2)]):
        raise ValueError(f"the inner lengths {a.shape[-1]} and {inner} differ")
    dtype = common_dtype(a, b)
    product = (quadratic_forms.dot if a.ndim == b.ndim == 1 else g.matmul)(a.node, b.node)
    return truth(Traced(product)) if dtype is BOOL else Traced(product, dtype)


def _sparse_product(matrix: Any, x: Traced) -> Traced:
    if x.ndim not in (1, 2) or matrix.shape[1:] != x.shape[:1]:
        raise ValueError(f"the sparse matrix has shape {matrix.shape}")
    entries = matrix.tocoo()
    weights = entries.data.reshape((-1,) + (1,) * (x.ndim - 1))
    return added_up(x[entries.col] * weights, entries.row, matrix.shape[0])


@implements("@")
def product_operator(a: Any, b: Any) -> Traced:
    """a @ b, where either may be one of SciPy's sparse matrices."""
    if hasattr(type(a), "tocoo"):
        return _sparse_product(a, b)
    if hasattr(type(b), "tocoo"):
        return _sparse_product(b.T, a.T).T
    return matmul(as_traced(a), as_traced(b))


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Traced:
    a, b = as_traced(a), as_traced(b)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ValueError("the lengths of the summed axes differ")
    labels = [left[right.index(k)] if k in right else a.ndim + k for k in range(b.ndim)]
    output = [label for label in (*range(a.ndim), *labels) if label not in left]
    return _arranged(_contract((a, list(range(a.ndim))), (b, labels), set(output)), output)


@implements(np.dot)
def dot(a: Any, b: Any) -> Traced:
    a, b = as_traced(a), as_traced(b)
    if not a.shape or not b.shape:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Any, b: Any) -> Traced:
    return tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else dot(a, b)


@implements(np.outer, np.linalg.outer)
def outer(a: Any, b: Any) -> Traced:
    return as_traced(a).reshape(-1, 1) * as_traced(b).ravel()


@implements(np.kron)
def kron(a: Any, b: Any) -> Traced:
    a, b = as_traced(a), as_traced(b)
    ndim = max(a.ndim, b.ndim)
    left, right = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    spread = a.reshape([k for n in left for k in (n, 1)]) * b.reshape(
        [k for n in right for k in (1, n)]
    )
    return spread.reshape(np.multiply(left, right, dtype=int, casting="unsafe"))


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any) -> Traced:
    a, b = as_traced(a), as_traced(b)
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise ValueError("both need a last axis of length 3")
    following, preceding = (..., [1, 2, 0]), (..., [2, 0, 1])
    return a[following] * b[preceding] - a[preceding] * b[following]


@implements(np.trace)
def trace(a: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Traced:
    return total(a.diagonal(offset, axis1, axis2), -1)


@implements(np.linalg.vecdot)
def vecdot(a: Any, b: Any, axis: int = -1) -> Traced:
    return total(as_traced(a) * b, axis)


UFUNCS.update(
    vecdot=vecdot,
    matvec=lambda a, x: matmul(a, x[..., None])[..., 0],
    vecmat=lambda x, a: matmul(x[..., None, :], a)[..., 0, :],
)
implements(np.vdot)(lambda a, b: dot(as_traced(a).ravel(), as_traced(b).ravel()))
implements(np.linalg.matmul)(lambda a, b: as_traced(a) @ b)
implements(np.linalg.tensordot)(tensordot)
implements(np.linalg.trace)(lambda x, *, offset=0: trace(x, offset, -2, -1))
implements(np.linalg.multi_dot)(lambda arrays: functools.reduce(dot, arrays))


def _arranged(operand: Labelled, wanted: list[Any]) -> Traced:
    """Sum over the labels that are not wanted, and put the rest in order."""
    x, labels = operand
    if dropped := tuple(axis for axis, label in enumerate(labels) if label not in wanted):
        x, labels = total(x, dropped), [label for label in labels if label in wanted]
    return Traced(g.transpose(x.node, tuple(map(labels.index, wanted))), x.dtype)


def _contract(first: Labelled, second: Labelled, needed: set[Any]) -> Labelled:
    """The product of two operands, summed over the labels that are not needed later."""
    (a, a_labels), (b, b_labels) = first, second
    length = dict(zip(a_labels + b_labels, a.shape + b.shape, strict=True))
    shared = [label for label in a_labels if label in b_labels]
    batch = [label for label in shared if label in needed]
    summed = [label for label in shared if label not in needed]
    rows = [label for label in a_labels if label in needed and label not in shared]
    columns = [label for label in b_labels if label in needed and label not in shared]

    def as_matrices(operand: Labelled, down: list[Any], across: list[Any]) -> Traced:
        sizes = [math.prod(length[label] for label in part) for part in (batch, down, across)]
        return _arranged(operand, batch + down + across).reshape(sizes if batch else sizes[1:])

    left, right = as_matrices(first, rows, summed), as_matrices(second, summed, columns)
    product = matmul(left, right) if summed else left * right
    labels = batch + rows + columns
    return product.reshape([length[label] for label in labels]), labels


def _labels(term: str, ndim: int) -> list[Any]:
    """Letters label named axes; the axes under an ellipsis count back from -1."""
    before, ellipsis, after = term.partition("...")
    hidden = ndim - len(before) - len(after)
    if hidden < 0 or (hidden and not ellipsis):
        raise ValueError(f"the subscripts {term!r} do not fit {ndim} axes")
    return [*before, *range(-hidden, 0), *after]


def _without_repeats(x: Traced, labels: list[Any]) -> Labelled:
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            if x.shape[first] != x.shape[second]:
                raise ValueError(f"the axes labelled {label!r} differ in length")
            x = x.diagonal(0, first, second)
            labels = [*(k for at, k in enumerate(labels) if at not in (first, second)), label]
    return x, labels


def _parse(arguments: tuple[Any, ...]) -> tuple[list[Labelled], list[Any]]:
    if isinstance(arguments[0], str):
        inputs, arrow, result = arguments[0].replace(" ", "").partition("->")
        terms, arrays, explicit = inputs.split(","), arguments[1:], bool(arrow)
    else:
        letters = string.ascii_uppercase + string.ascii_lowercase
        explicit = len(arguments) % 2 == 1
        *terms, result = [
            "".join("..." if k is Ellipsis else letters[k] for k in numbers)
            for numbers in (*arguments[1::2], arguments[-1] if explicit else ())
        ]
        arrays = arguments[: 2 * len(terms) : 2]
    operands = [
        (x, _labels(term, x.ndim)) for x, term in zip(map(as_traced, arrays), terms, strict=True)
    ]
    used = [label for _, labels in operands for label in labels]
    hidden = sorted({label for label in used if isinstance(label, int)})
    if not explicit:
        return operands, hidden + sorted(k for k in used if used.count(k) == 1 and k not in hidden)
    output = _labels(result, len(result.replace("...", "")) + len(hidden))
    if len(set(output)) < len(output) or not set(output) <= set(used):
        raise ValueError(f"each output subscript in {result!r} must be new and come from an input")
    return operands, output


@implements(np.einsum)
def einsum(*arguments: Any, optimize: Any = True) -> Traced:
    operands, output = _parse(arguments)
    operands = [_without_repeats(*operand) for operand in operands]
    length: dict[Any, int] = {}
    for x, labels in operands:
        for label, n in zip(labels, x.shape, strict=True):
            (length[label],) = np.broadcast_shapes((length.get(label, 1),), (n,))
    for place, (x, labels) in enumerate(operands):
        full = [(k, n) for k, n in zip(labels, x.shape, strict=True) if n == length[k]]
        operands[place] = x.reshape([n for _, n in full]), [k for k, _ in full]

    def needed_after(pair: tuple[int, int]) -> set[Any]:
        others = (labels for place, (_, labels) in enumerate(operands) if place not in pair)
        return set(output).union(*others)

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        labels = {*operands[pair[0]][1], *operands[pair[1]][1]}
        return math.prod(map(length.__getitem__, labels & needed_after(pair))), len(labels)

    # Greedily take the pair with the smallest result.
    while len(operands) > 1:
        pair = min(((i, j) for j in range(len(operands)) for i in range(j)), key=cost)
        operands[pair[0]] = _contract(operands[pair[0]], operands[pair[1]], needed_after(pair))
        del operands[pair[1]]
    return _arranged(operands[0], output)
