"""Traced versions of the library functions that NumPy's dispatch does not reach."""

import functools
from typing import Any

import numpy as np

from logjoint.graph.tracing import Traced, as_traced, asarray, functions, linalg
from logjoint.graph.tracing.dispatch import UFUNCS

_MATH_UFUNCS = {
    **{name: name for name in ("exp", "expm1", "log1p", "log2", "log10", "sqrt", "fabs", "hypot")},
    **{
        name: name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc", "gamma")
    },
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: name for name in ("isnan", "isinf", "isfinite")},
    "pow": "float_power",
    "lgamma": "gammaln",
}


def _on_scalars(ufunc: str, *args: Any) -> Any:
    operands = [as_traced(x) for x in args]
    if any(x.shape for x in operands):
        raise TypeError(f"it takes single numbers. Use np.{ufunc} or scipy.special on arrays")
    return UFUNCS[ufunc](*operands)


def _log(x: Any, base: Any = None) -> Any:
    return _on_scalars("log", x) if base is None else _log(x) / _log(base)


def _distances(XA: Any, XB: Any, metric: str = "euclidean") -> Any:
    differences = as_traced(XA)[:, None] - as_traced(XB)
    if metric == "cityblock":
        return abs(differences).sum(-1)
    if metric not in ("euclidean", "sqeuclidean"):
        raise TypeError(f"metric={metric!r} cannot be traced")
    squares = (differences**2).sum(-1)
    return squares if metric == "sqeuclidean" else np.where(squares == 0, 0.0, np.sqrt(squares))


def _linear_filter(b: Any, a: Any, x: Any) -> Any:
    b, a, x = as_traced(b).ravel(), as_traced(a).ravel(), as_traced(x)
    if x.ndim != 1:
        raise TypeError("only a single series can be traced")
    feedback, outputs = list(a[1:] / a[0]), []  # type: ignore[var-annotated]
    for value in np.convolve(x, b / a[0])[: len(x)]:
        outputs.append(
            value - sum(c * y for c, y in zip(feedback, reversed(outputs), strict=False))
        )
    return as_traced(outputs)


def _array(object: Any, dtype: Any = None, *, copy: Any = True, ndmin: int = 0) -> Any:
    array = asarray(object, None if dtype is None or np.dtype(dtype).hasobject else dtype)
    return array.reshape((1,) * (ndmin - array.ndim) + array.shape) if ndmin else +array


def _as_array(a: Any, dtype: Any = None, *, copy: Any = None) -> Any:
    is_same = isinstance(a, Traced) and a.shape and not copy and dtype in (None, a.dtype)
    return a if is_same else _array(a, dtype)


def _fill_diagonal(a: Any, val: Any) -> None:
    if isinstance(a, Traced):
        np.fill_diagonal(a, val)  # type: ignore[arg-type]
    else:
        a[np.diag_indices(min(a.shape), a.ndim)] = val


def _cholesky(a: Any, lower: bool = False) -> Any:
    return linalg.cholesky(as_traced(a), upper=not lower)


def _solve(a: Any, b: Any, *, assume_a: str = "gen") -> Any:
    if assume_a in ("pos", "positive definite"):
        return functions.cho_solve((_cholesky(a), False), b)
    if assume_a not in ("gen", "general"):
        raise TypeError(f"assume_a={assume_a!r} cannot be traced")
    return linalg.solve(a, b)


def _block_diagonal(*blocks: Any) -> Any:
    parts = [np.atleast_2d(block) for block in blocks]
    return np.block(
        [
            [x if i == j else np.zeros((len(x), y.shape[1]), bool) for j, y in enumerate(parts)]
            for i, x in enumerate(parts)
        ]
    )


def _multigammaln(a: Any, d: int) -> Any:
    terms = functions.formula("gammaln", as_traced(a)[..., None] - np.arange(d) / 2)
    return terms.sum(-1) + d * (d - 1) / 4 * np.log(np.pi)


def _toeplitz(c: Any, r: Any = None) -> Any:
    column, row = as_traced(c), as_traced(c if r is None else r)
    lags = np.subtract.outer(np.arange(len(column)), np.arange(len(row)))
    return np.concatenate([row[:0:-1], column])[lags + len(row) - 1]


TRACED: dict[str, dict[str, Any]] = {
    "math": {
        "log": _log,
        **{name: functools.partial(_on_scalars, ufunc) for name, ufunc in _MATH_UFUNCS.items()},
    },
    "numpy": {
        "array": _array,
        "asarray": _as_array,
        "fill_diagonal": _fill_diagonal,
        "isscalar": lambda x: np.ndim(x) == 0,
    },
    "scipy.signal": {"lfilter": _linear_filter},
    "scipy.spatial.distance": {"cdist": _distances},
    "scipy.special": {
        "logsumexp": functions.logsumexp,
        "softmax": functions.softmax,
        "log_softmax": functions.log_softmax,
        "softplus": functions.softplus,
        "multigammaln": _multigammaln,
    },
    "scipy.linalg": {
        "cholesky": _cholesky,
        "cho_factor": lambda a, lower=False: (_cholesky(a, lower), lower),
        "cho_solve": functions.cho_solve,
        "solve": _solve,
        "solve_triangular": functions.solve_triangular,
        "inv": lambda a: np.linalg.inv(asarray(a)),
        "det": lambda a: np.linalg.det(asarray(a)),
        "expm": functions.expm,
        "block_diag": _block_diagonal,
        "toeplitz": _toeplitz,
    },
}
