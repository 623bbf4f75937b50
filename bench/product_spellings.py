"""Spellings of models whose matrix products can be taken in several orders."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import logjoint as lj

from .spellings import Spellings


def _with_each(model: Callable[..., None], **ways: Callable[..., Any]) -> Spellings:
    return {name.replace("_", " "): partial(lj.model(model), way) for name, way in ways.items()}


def _normals(name: str, *shape: int) -> Any:
    return lj.sample(name, lj.Normal(0, 1), shape=shape)


def _kernel(rows: np.ndarray, columns: np.ndarray, decay: Any) -> Any:
    return np.exp(-abs(rows[:, None] - columns) * decay)


def spectral(N: int = 400, K: int = 30) -> Spellings:
    rng = np.random.default_rng(1)
    basis, y = rng.normal(size=(N, K)), rng.normal(size=N)

    def model(mean):
        scales = np.exp(-lj.sample("decay", lj.Exponential(1)) * np.arange(K) / K)
        lj.sample("y", lj.StudentT(4, mean(scales, _normals("z", K)), 1), obs=y)

    return _with_each(
        model,
        scaled_weights=lambda scales, z: basis @ (scales * z),
        scaled_basis=lambda scales, z: (basis * scales) @ z,
        diagonal_matrix=lambda scales, z: basis @ np.diag(scales) @ z,
    )


def rotation(N: int = 300, K: int = 20) -> Spellings:
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(N, K)), rng.integers(2, size=N)

    def model(logits):
        lj.sample("y", lj.Bernoulli(logits=logits(_normals("A", K, K), _normals("v", K))), obs=y)

    return _with_each(
        model,
        from_the_right=lambda A, v: X @ (A @ v),
        from_the_left=lambda A, v: X @ A @ v,
        sums_along_rows=lambda A, v: (X @ A * v).sum(axis=1),
    )


def knots(N: int = 600, K: int = 15) -> Spellings:
    times, places = np.linspace(0, 10, N), np.linspace(0, 10, K)
    y = np.random.default_rng(3).normal(size=N)

    def model(mean):
        decay = lj.sample("decay", lj.Exponential(1))
        within, across = _kernel(places, places, decay), _kernel(times, places, decay)
        lj.sample("y", lj.Normal(mean(within, across, _normals("u", K)), 1), obs=y)

    return _with_each(
        model,
        solve_for_the_values=lambda within, across, u: across @ np.linalg.solve(within, u),
        solve_for_every_row=lambda within, across, u: np.linalg.solve(within, across.T).T @ u,
        inverse=lambda within, across, u: across @ np.linalg.inv(within) @ u,
    )


def space_and_time(S: int = 15, T: int = 12) -> Spellings:
    y = np.random.default_rng(4).poisson(2, S * T)

    def factor(name, size):
        decay = lj.sample(name, lj.Exponential(1))
        return np.linalg.cholesky(_kernel(np.arange(size), np.arange(size), decay))

    def model(field):
        log_rate = field(factor("space", S), factor("time", T), _normals("z", S * T))
        lj.sample("y", lj.Poisson(log_rate=log_rate), obs=y)

    return _with_each(
        model,
        two_products=lambda A, B, z: (A @ z.reshape(S, T) @ B.T).ravel(),
        Kronecker_product=lambda A, B, z: np.kron(A, B) @ z,
    )


def tastes(P: int = 150, Q: int = 100, N: int = 1500, K: int = 8) -> Spellings:
    rng = np.random.default_rng(5)
    person, item, y = (rng.integers(size, size=N) for size in (P, Q, 2))

    def model(logits):
        lj.sample("y", lj.Bernoulli(logits=logits(_normals("U", P, K), _normals("V", Q, K))), obs=y)

    return _with_each(
        model,
        picked_rows=lambda U, V: (U[person] * V[item]).sum(axis=1),
        whole_table=lambda U, V: (U @ V.T)[person, item],
        loop=lambda U, V: [U[i] @ V[j] for i, j in zip(person, item, strict=True)],
    )


GROUPS = {x.__name__: x for x in (spectral, rotation, knots, space_and_time, tastes)}
