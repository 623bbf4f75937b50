"""One table of NumPy code. Each case must give the same on traced values as on ndarrays.

A case names its inputs; `INPUTS` has their values. `DATA` and its kin are bound data.
"""

import numpy as np
import scipy.linalg
import scipy.special as sp
from numpy.lib.stride_tricks import sliding_window_view

import logjoint as lj
from logjoint.graph.tracing import functions
from logjoint.modeling.stand_ins import stand_in
from tracing.assignment_cases import ASSIGNMENT
from tracing.inputs import DATA, GROUP, INPUTS, KNOTS, MASK, SPARSE


def each(module, names, make):
    return {name: make(getattr(module, name)) for name in names.split()}


ELEMENTWISE = {
    **each(
        np,
        "exp expm1 exp2 tanh sinh cosh arcsinh sin cos tan arctan abs fabs square negative "
        "positive reciprocal sign floor ceil trunc rint cbrt deg2rad rad2deg signbit isnan isinf "
        "isfinite logical_not modf sinc real round nan_to_num conj",
        lambda f: lambda u: f(3 * u),
    ),
    **each(np, "log log1p log2 log10 sqrt arcsin arccos arctanh", lambda f: lambda p: f(p)),
    **each(
        np,
        "add subtract multiply divide maximum minimum fmax fmin logaddexp logaddexp2 hypot arctan2 "
        "floor_divide mod fmod divmod copysign heaviside less less_equal greater greater_equal "
        "equal not_equal logical_and logical_or logical_xor isclose",
        lambda f: lambda M, u: f(M, u),
    ),
    **each(
        sp,
        "expit log_expit erf erfc ndtr log_ndtr exprel exp10 cosm1 gamma rgamma gammaln gammasgn",
        lambda f: lambda u: f(2 * u),
    ),
    **each(
        sp, "logit i0 i0e psi digamma loggamma entr ndtri erfinv erfcinv", lambda f: lambda p: f(p)
    ),
    **each(
        sp,
        "xlogy xlog1py betaln beta rel_entr kl_div huber pseudo_huber boxcox boxcox1p inv_boxcox "
        "inv_boxcox1p binom poch",
        lambda f: lambda p, a: f(p, a),
    ),
    "limits of special functions": lambda p: (
        sp.xlogy(0 * p, 0.0),
        sp.boxcox(p, 0),
        sp.exprel(0 * p),
    ),
    "arccosh": lambda p: np.arccosh(1 + p),
    "huge arguments": lambda p: (np.arcsinh(p * 1e200), np.hypot(p * 1e200, 1e200) / 1e200),
    "operators": lambda a, u: (1 + u - a * 2 / u, 2 - u, 1 / u, -u, +u, abs(u), u // a, 3 % u),
    "NumPy on the left": lambda a: (np.float64(2) * a, DATA * a, MASK - a, DATA[0] > a, [1, 2] / a),
    "whole powers": lambda u: [u**n for n in (0, 1, 2, 3, 7, -1, -2, 2.0, 40)],
    "other powers": lambda p, b: (p**0.5, p**-1.5, p**0.3, p**b, 2**p, p ** np.arange(4), 10.0**b),
    "distances": lambda p: np.linalg.norm((DATA / p)[:, None] - DATA / p, axis=-1),
    "powers of zero": lambda a, p: ((MASK / a) ** a, MASK**p, (MASK * p) ** 2.3),
    "powers of negatives": lambda u, k: (u**k, (-1.0) ** k, u[:, None] ** np.arange(6)),
    "integers": lambda k, z: (k + z, z * k, z // k, z % k, z / k, k**3, 2**k, -z, abs(z), z - 0.5),
    "booleans": lambda u, v: ((u > 0) & (v > 0), (u > 0) | MASK, ~(u > 0), (u > 0) ^ (v > 0)),
    "arithmetic on booleans": lambda u, v: ((u > 0) + (v > 0), 1 - (u > 0), (u > 0) * v),
    "bits": lambda z, k: (z & k, z | 5, z ^ -z, ~z, z & (z > 0), np.array_equal(z, z)),
    "methods of data": lambda a, u: (DATA.clip(-a, a), np.sort(DATA[0]).searchsorted(u)),
    "halves round to even": lambda z: np.rint(z + 0.5),
    "round": lambda a, u: (np.round(u, 2), (u * 100).round(-1), round(a), round(a, 1)),
    "astype": lambda u: ((3 * u).astype(int), u.astype(bool), (u > 0).astype(float)),
    "where": lambda u, M: (np.where(u > 0, M, 0), np.where(MASK, u, -u), np.where(u, 1, 2)),
    "where hides NaN": lambda u: np.where(u > 0, np.sqrt(u), u),
    "select": lambda u, v: np.select([u > 0.5, v > 0], [u, v], -1.0),
    "piecewise": lambda u: np.piecewise(u, [u < 0, u > 1], [np.sin, 3.0, lambda x: x**2]),
    "choose": lambda z, w: np.choose(abs(z), [w[:5], 2.0, w[5:10]]),
    "clip": lambda u, a: (np.clip(u, -0.5, a), u.clip(min=0), np.clip(DATA, None, a)),
    "lists of values": lambda a, b: (np.exp([a, b]), np.sum([a, b]), a * np.array([a, b, 1.0])),
    "arrays of objects": lambda a, u: (np.array([[a, 1], [0, a]]) @ u[:2], np.asarray(u) * 2),
    "Python's own": lambda u: (sum(u), sum(x * x for x in u), list(reversed(u)), u.tolist()),
}

REDUCTIONS = {
    **each(
        np,
        "sum prod max min mean var std ptp any all count_nonzero median average nansum nanmean "
        "nanmax nanstd",
        lambda f: lambda T: (f(T), f(T, 1), f(T, axis=(0, -1), keepdims=True)),
    ),
    **each(np, "argmax argmin cumsum cumprod", lambda f: lambda T: (f(T), f(T, 1), f(T, axis=-1))),
    **each(np, "sort argsort", lambda f: lambda T, w: (f(T), f(T, 0), f(T, None), f(w))),
    **each(
        np,
        "add multiply maximum minimum logaddexp subtract",
        lambda f: lambda M, u: (f.reduce(M), f.accumulate(M, 1), f.outer(u, M)),
    ),
    "methods": lambda M: (
        M.sum(0),
        M.mean(),
        M.max(axis=1),
        M.std(ddof=1),
        M.cumsum(1),
        M.argmin(),
    ),
    "options": lambda u: (u.sum(where=MASK), u.max(initial=9.0), u.mean(where=MASK), (u > 0).sum()),
    "empty and scalar": lambda a, u: (u[:0].sum(), u[:0].prod(), a.sum(), np.cumsum(a), np.max(a)),
    "product with a zero": lambda u: (
        np.prod(u - INPUTS["u"] * MASK * [1, 0, 0, 0]),
        np.cumprod(u * MASK),
    ),
    "cumulative": lambda u: np.cumulative_sum(u, include_initial=True),
    "weighted": lambda M, p: (np.average(M, 1, p), np.average(DATA[0], weights=p)),
    "quantiles": lambda M, a: (np.quantile(M, [0.1, 0.8], axis=1), np.percentile(M, 100 * a)),
    "reduceat": lambda w: (np.add.reduceat(w, [0, 4, 4, 9]), np.maximum.reduceat(w, [2, 11])),
    "bincount": lambda w, z: (np.bincount(GROUP, w[:5], 6), np.bincount(abs(z), minlength=3)),
    "cov": lambda M, u, v: (np.cov(M), np.cov(u, v), np.cov(u), np.corrcoef(M, rowvar=False)),
}

_KEYS = np.s_[
    1, -1, 1:, ::-1, ..., None, [1, 0, 1], [[0], [1]], [], True, np.array([False, True]),
]  # fmt: skip
_TUPLE_KEYS = [
    *(np.s_[1, 2, 3], np.s_[..., None, 1:3], np.s_[:, [0, 2]], np.s_[..., MASK], np.s_[:, :0]),
    *(np.s_[[0, 1], :, [3, -1]], np.s_[:, [[0], [1]], [1, 2]], np.s_[0, :, [1, 2]]),
    *(np.s_[None, :, 1, [1, 2]], np.s_[:, [0], None, [1]], np.s_[:, np.eye(3, 4, dtype=bool)]),
]

MOVEMENT = {
    "fixed indices": lambda T: tuple(T[key] for key in (*_KEYS, *_TUPLE_KEYS)),
    "indices from data": lambda u, M: (
        u[GROUP],
        M[:, GROUP],
        M[np.ix_([0, 2], GROUP)],
        u[GROUP[0]],
    ),
    "traced indices": lambda T, u, k, z: (u[k], u[z], T[:, z], T[1, k, z], T[0, :, z], T[..., -k]),
    "traced indices into data": lambda k, z: (
        DATA[k],
        DATA[z, GROUP],
        DATA.take(z, 1),
        lj.asarray([4, 5, 6])[z],
    ),
    "an index from a comparison": lambda u, v: (
        u[(v > 0).astype(int)],
        u[v.argmax()],
        u[[v.argmin(), 0]],
    ),
    "take": lambda M, z: (
        np.take(M, z),
        M.take([5], 1, mode="wrap"),
        np.take_along_axis(M, z[:3, None], 1),
    ),
    "scalars": lambda a: (
        a[None],
        a[...],
        a.reshape(1, 1),
        a.item(),
        np.atleast_2d(a),
        np.ravel(a),
    ),
    "reshape": lambda T: (T.reshape(4, -1), T.reshape((6, 4), order="F"), T.T.ravel(), T.flatten()),
    "axes": lambda T: (T.T, T.mT, T.transpose(1, 0, 2), np.moveaxis(T, 0, -1), T.swapaxes(0, 1)),
    "new axes": lambda u: (np.expand_dims(u, 0), u[:, None].squeeze(), np.broadcast_to(u, (2, 4))),
    "repeats": lambda M: (
        np.tile(M, 2),
        M.repeat([1, 0, 2], 0),
        np.roll(M, 1, 1),
        np.flip(M),
        np.delete(M, 1, 0),
    ),
    "concatenate": lambda u, a, M: (
        np.concatenate([[a], u, [0]]),
        np.concatenate([M, DATA]),
        np.append(u, a),
    ),
    "stack": lambda u, a, b: (np.stack([u, DATA[0]], -1), np.stack([a, 1.0, b]), np.hstack([a, u])),
    "other stacks": lambda u, M: (np.vstack([u, M]), np.column_stack([u, M.T]), np.dstack([M, M])),
    "r_ and c_": lambda u, a: (np.r_[0.0, u, a], np.c_[u, u]),
    "block": lambda A, u, a: np.block([[A, u[:, None]], [u, a]]),
    "insert": lambda u, a: (
        np.insert(u, 0, 0.0),
        np.insert(DATA, 1, u, 0),
        np.insert(u, [1, 3], a),
    ),
    "pad": lambda M, u: (np.pad(M, 1), np.pad(u, (2, 0), constant_values=3), np.pad(u, 2, "edge")),
    "diagonals": lambda A, u: (
        np.diag(u),
        np.diag(u, 1),
        np.diag(A, -1),
        A.diagonal(),
        np.diagflat(u),
    ),
    "triangles": lambda T, A: (np.tril(T), np.triu(A, 1), A[np.triu_indices_from(A, 1)]),
    "split": lambda M, w: (
        *np.split(M, 2, 1),
        *np.array_split(w, 3),
        *np.hsplit(w, [2]),
        *np.unstack(M),
    ),
    "grids": lambda u, a, b: (
        *np.meshgrid(u, [1, 2]),
        np.linspace(a, b, 5),
        np.logspace(a, b, 3),
        np.geomspace(a, 9, 3),
    ),
    "broadcast_arrays": lambda u, M: np.broadcast_arrays(u, M, 1.0),
    "like": lambda u, a: (np.zeros_like(u), np.ones_like(u, dtype=int), np.full_like(u, a)),
    "windows": lambda w: sliding_window_view(w, 3) * 2,
    "apply_along_axis": lambda T: (
        np.apply_along_axis(np.cumsum, 1, T),
        np.apply_along_axis(np.sum, 0, T),
    ),
    "sizes": lambda M: np.array([*np.shape(M), np.ndim(M), np.size(M), len(M), M.size]),
    "any function of constants": lambda u: u[np.unique(lj.asarray([1, 0, 1]))],
}

_SUBSCRIPTS = {
    "ij,j": lambda M, u: (M, u),
    "ij,jk,kl->il": lambda M, A, S: (M, A, S),
    "ii": lambda A: (A,),
    "bii->bi": lambda SS: (SS,),
    "ji": lambda M: (M,),
    "i,j": lambda u, w: (u, w),
    "...ij,...j->...i": lambda SS, M: (SS, M),
    "...k,...k": lambda T, M: (T, M[:1]),
    "ni,ij,nj->n": lambda A: (DATA, A, DATA),
    "abc,cd->b": lambda T, A: (T, A),
}

NUMERICS = {
    "matmul": lambda M, u, A, T, SS: (M @ u, u @ A, u @ u, M @ A, T @ A, SS @ SS, u @ SS, M @ SS),
    "matmul with data": lambda u, A: (
        DATA @ u,
        u @ DATA.T,
        DATA @ A,
        DATA.dot(u),
        u @ [1, 2, 3, 4],
    ),
    "sparse matrices": lambda u, A: (SPARSE @ u, SPARSE @ A, u @ SPARSE.T, SPARSE.dot(u)),
    "dot": lambda a, u, M, T, SS: (
        np.dot(a, u),
        M.dot(u),
        np.dot(T, SS),
        np.inner(M, T),
        np.vdot(M, M),
    ),
    "tensordot": lambda T, M: (
        np.tensordot(T, M),
        np.tensordot(T, M, (1, 0)),
        np.tensordot(M, M, 0),
    ),
    "outer and kron": lambda u, M, A, a: (
        np.outer(u, M),
        np.kron(M, A),
        np.kron(np.eye(2), u),
        np.kron(a, a),
    ),
    "vector products": lambda M, T, A: (
        np.cross(M.T, A[0, :3]),
        np.vecdot(T, M),
        np.trace(A),
        np.linalg.multi_dot([M, A, A]),
    ),
    "einsum with numbers": lambda M, A: np.einsum(M, [0, 1], A, [1, 2], [2, 0]),
    "diff": lambda M, u: (
        np.diff(M),
        np.diff(M, 2, 0),
        np.diff(u, prepend=0),
        np.ediff1d(u, to_end=1),
    ),
    "gradient": lambda M, w: (*np.gradient(M), np.gradient(w, 0.5)),
    "trapezoid": lambda M, u: (np.trapezoid(M, u), np.trapezoid(M, dx=0.1, axis=0)),
    **each(
        np,
        "convolve correlate",
        lambda f: (
            lambda w, u: tuple(
                f(*pair, mode)
                for pair in ((w, u), (u, KNOTS), (w, w[:18]), (u[:3], u))
                for mode in ("full", "same", "valid")
            )
        ),
    ),
    "polynomials": lambda u, a: (np.polyval(u, DATA), np.polyval([1, 0, 2], a), np.vander(u, 3)),
    "polynomial module": lambda u, a: np.polynomial.polynomial.polyval(a, [1, 2, 3]),
    "interp": lambda w, M: (
        np.interp(DATA, KNOTS, w),
        np.interp(2 * M, KNOTS, w, -5, 5),
        np.interp(M, np.sort(w[:4]), w[4:8]),
    ),
    "searching": lambda w, u, z: (
        np.searchsorted(KNOTS, w),
        np.sort(u).searchsorted(w, "right"),
        np.digitize(w, [1, 0]),
        np.isin(z, [0, 1]),
    ),
    "norm": lambda M, u: (
        *(np.linalg.norm(u, n) for n in (None, 1, 3, np.inf, 0)),
        *(np.linalg.norm(M, n) for n in ("fro", 1, np.inf)),
        np.linalg.norm(M, axis=1),
    ),
}

LINEAR_ALGEBRA = {
    "cholesky": lambda S, SS: (
        np.linalg.cholesky(S),
        np.linalg.cholesky(SS),
        np.linalg.cholesky(S, upper=True),
    ),
    "solve": lambda A, SS, u, M, T: (
        np.linalg.solve(A, u),
        np.linalg.solve(A, M.T),
        np.linalg.solve(SS, u),
        np.linalg.solve(A, T.mT),
    ),
    "solve with data": lambda A, u: (np.linalg.solve(A, DATA[0]), np.linalg.solve(DATA[:4], u)),
    "inv": lambda A, SS: (np.linalg.inv(A), np.linalg.inv(SS), np.linalg.inv(A[:1, :1])),
    "tiny systems": lambda A, SS, u: (
        np.linalg.solve(SS[:, 1:3, :2], u[:2]),
        np.linalg.inv(A[:2, :2]),
        np.linalg.slogdet(A[:2, :2])[1],
        np.linalg.slogdet(A[:1, :1])[1],
    ),
    "tiny systems at extreme scales": lambda A: tuple(
        np.linalg.inv(A[:2, :2] * size) * size for size in (1e-160, 1e160)
    ),
    "det": lambda A, SS: (*(np.linalg.det(A[:n, :n]) for n in range(5)), np.linalg.det(SS)),
    "det of a singular matrix": lambda a: np.linalg.det(lj.asarray([[a, 0.7], [1, 1]])),
    "slogdet": lambda A, SS: (*np.linalg.slogdet(A), np.linalg.slogdet(-SS).logabsdet),
    "qr": lambda M, SS: (
        *np.linalg.qr(M),
        *np.linalg.qr(M.T),
        *np.linalg.qr(SS),
        np.linalg.qr(M.T, "r"),
    ),
    "matrix_power": lambda A: tuple(np.linalg.matrix_power(A, n) for n in (-2, 0, 1, 5)),
    "eigh": lambda S, SS: (
        np.linalg.eigvalsh(SS),
        np.linalg.eigh(S)[1] ** 2,
        np.linalg.eigvalsh(S, "U"),
    ),
}

# Pairs of our function and SciPy's.
OWN_FUNCTIONS = {
    "logsumexp": lambda f: lambda T, p: (f(T), f(T, 1), f(T, (0, 2), keepdims=True), f(T, -1, p)),
    "softmax": lambda f: lambda M: (f(M), f(M, 1)),
    "log_softmax": lambda f: lambda M: (f(M), f(M, axis=0)),
    "softplus": lambda f: lambda u: f(30 * u),
    "expit": lambda f: lambda u: f(u),
    "logit": lambda f: lambda p: f(p),
    "solve_triangular": lambda f: (
        lambda S, u, M: (f(S, u), f(S, M.T, lower=True), f(S, u, 1, True), f(S, M.T, "T"))
    ),
    "cho_solve": lambda f: lambda S, u, M: (f((S, True), u), f((S, False), M.T)),
    "expm": lambda f: lambda A, SS: (f(A), f(-SS), f(0 * A)),
}


STAND_INS = {
    "lists": lambda scipy, np: (
        lambda a, u: (
            np.log([a, 1.0]),
            np.max([u, -u], 0),
            np.logaddexp.reduce([a, 0]),
            np.var([a, 2]),
            np.linalg.det([[a, 1], [2, a]]),
            scipy.special.expit([a, a]),
            scipy.special.multigammaln(u + 9, 3),
        )
    ),
    "array": lambda scipy, np: (
        lambda a, u: (
            np.linalg.inv(np.array([[1, a], [a, 1]])),
            np.array([u, u], float).max(0),
            np.array(a, ndmin=2),
        )
    ),
    "special": lambda scipy, np: (
        lambda a, M: (scipy.special.logsumexp([a, 1.0]), scipy.special.softmax(M, axis=1))
    ),
    "factors": lambda scipy, np: (
        lambda S, u: (
            scipy.linalg.cholesky(S),
            scipy.linalg.cho_solve(scipy.linalg.cho_factor(S, lower=True), u, check_finite=False),
        )
    ),
    "solves": lambda scipy, np: (
        lambda S, A, u: (
            scipy.linalg.solve(S, u, assume_a="pos"),
            scipy.linalg.solve(A, u),
            scipy.linalg.inv(A),
            scipy.linalg.det(A),
        )
    ),
    "matrices": lambda scipy, np: (
        lambda M, a, u, w: (
            scipy.linalg.block_diag(M, a, np.eye(2)),
            scipy.linalg.toeplitz(u),
            scipy.linalg.toeplitz(u, w),
        )
    ),
}


def _same(case):
    return case, case


def _einsum(subscripts, operands):
    def case(**inputs):
        return np.einsum(subscripts, *operands(**inputs))

    case.__wrapped__ = operands
    return case


# name -> (the code to trace, the code that gives the right answer)
CASES = {
    **{
        name: _same(case)
        for table in (ELEMENTWISE, REDUCTIONS, MOVEMENT, ASSIGNMENT, NUMERICS, LINEAR_ALGEBRA)
        for name, case in table.items()
    },
    **{f"einsum {key}": _same(_einsum(key, operands)) for key, operands in _SUBSCRIPTS.items()},
    **{
        f"lj.{name}": (
            make(getattr(lj, name)),
            make(getattr(sp, name, None) or getattr(scipy.linalg, name)),
        )
        for name, make in OWN_FUNCTIONS.items()
    },
    **{
        f"stand-in for {name}": (make(stand_in(scipy), stand_in(np)), make(scipy, np))
        for name, make in STAND_INS.items()
    },
    "take_last": (
        lambda M, z: (functions.take_last(M, z[:3]), functions.take_last(M[0], GROUP)),
        lambda M, z: (M[np.arange(3), z[:3]], M[0][GROUP]),
    ),
}
