"""Distributions of correlation and covariance matrices."""

from collections.abc import Callable, Mapping
from math import log, pi
from typing import Any, ClassVar

import numpy as np

from logjoint.distributions.composed import Composed, inside, unless_invalid, with_shape
from logjoint.distributions.membership import is_symmetric
from logjoint.distributions.multivariate.elliptical import log_diagonal, log_t_peak, solve_lower
from logjoint.distributions.multivariate.shares import is_positive, log_gamma_draw
from logjoint.distributions.noise import Noise
from logjoint.distributions.supports import CorrelationCholesky, PositiveDefinite
from logjoint.graph.node import Shape
from logjoint.graph.tracing import functions


class LKJCholesky(Composed):
    """The Cholesky factor of a correlation matrix R of density det(R)^(concentration - 1) / c."""

    support = CorrelationCholesky()
    concentration: Any

    def __init__(self, dimension: int, concentration: Any = 1.0) -> None:
        if np.ndim(dimension) or dimension != int(dimension) or dimension < 1:
            raise self._error(f"expected dimension to be a positive whole number, got {dimension}")
        self._side = int(dimension)
        super().__init__(concentration=concentration)

    @property
    def event_shape(self) -> Shape:  # type: ignore[override]
        return (self._side, self._side)

    def check_parameters(self) -> None:
        self._require("concentration", is_positive, "positive and finite")

    def _logpdf(self, x: Any) -> Any:
        steps = np.arange(self._side - 1.0)
        df = 2.0 * np.expand_dims(self.concentration, -1) + steps
        # The ratios of gamma functions in c, half a step at a time.
        normaliser = ((steps + 1) * (log_t_peak(df) + 0.5 * np.log(df))).sum(axis=-1)
        powers = df[..., ::-1] - 2.0
        result = (powers * log_diagonal(x)[..., 1:]).sum(axis=-1) + normaliser
        return inside(self.support.contains(x), result)

    def _draw(self, noise: Noise) -> Any:
        side = self._side
        columns = np.tril_indices(side, -1)[1]
        concentration = np.expand_dims(self.concentration, -1) + (side - 2 - columns) / 2
        partial = with_shape(noise, (*noise.shape[:-2], len(columns)))
        # The inverse tanh of a symmetric beta on (-1, 1), kept where the diagonal is not yet 0.
        linked = (
            log_gamma_draw(partial, concentration) - log_gamma_draw(partial, concentration)
        ) / 2
        limit = max(300 / side, 30)
        linked = np.clip(linked, -limit, limit)
        return self.support.transform.forward(linked, noise.shape)[0]


class _Bartlett(Composed):
    """Through a triangular matrix with chi-distributed diagonal and normal entries below it."""

    event_ndims: ClassVar[Mapping[str, int]] = {"scale": 2}
    support = PositiveDefinite()
    df: Any
    scale: Any
    # Each takes the factor of the scale first.
    _to_triangle: Callable[[Any, Any], Any]  # from the factor of the value
    _from_triangle: Callable[[Any, Any], Any]  # to a square root of the value

    def __init__(self, df: Any, scale: Any) -> None:
        super().__init__(df=df, scale=scale)
        self._last_axes("scale", 2)

    @property
    def event_shape(self) -> Shape:  # type: ignore[override]
        return self.scale.shape[-2:]

    def check_parameters(self) -> None:
        least = self.event_shape[0] - 1
        self._require("df", lambda df: is_positive(df - least), f"finite and above {least}")
        self._require_in("scale", self.support)

    def _half_degrees(self) -> Any:
        return (np.expand_dims(self.df, -1) - np.arange(self.event_shape[0])) / 2

    def _logpdf(self, x: Any) -> Any:
        side = x.shape[-1]
        factor = functions.cholesky(x)
        triangle = self._to_triangle(functions.cholesky(self.scale), factor)
        diagonal = np.diagonal(triangle, axis1=-2, axis2=-1)
        by_row = (
            _log_chi_squared(diagonal, self._half_degrees())
            + (np.arange(side) + 2.0) * np.log(diagonal)
            - 0.5 * (np.tril(triangle, -1) ** 2).sum(axis=-1)
        )
        log_determinant = log_diagonal(factor).sum(axis=-1)
        constant = side * (side - 1) / 4 * log(2 * pi)
        result = by_row.sum(axis=-1) - (side + 1) * log_determinant - constant
        result = unless_invalid(is_symmetric(self.scale), result)
        careful = inside(np.isfinite(log_determinant), result)
        return inside(is_symmetric(x), functions.optimistic(result, careful))

    def _draw(self, noise: Noise) -> Any:
        squares = 2 * with_shape(noise, noise.shape[:-1]).gamma(self._half_degrees())
        diagonal = np.sqrt(squares)[..., None] * np.eye(noise.shape[-1])
        triangle = np.tril(noise.normal(), -1) + diagonal
        root = self._from_triangle(functions.cholesky(self.scale), triangle)
        return root @ root.mT


def _log_chi_squared(root: Any, half_degrees: Any) -> Any:
    """The density at root², which may underflow. So close to zero it is a mere power."""
    floored = np.maximum(root, 1e-100)
    direct, at_floor = (
        functions.formula("gamma.logpdf", each**2, half_degrees, 0.5) for each in (root, floored)
    )
    return functions.optimistic(direct, at_floor + 2 * (half_degrees - 1) * np.log(root / floored))


class Wishart(_Bartlett):
    """In proportion to det(x)^((df - dimension - 1) / 2) exp(-trace(scale^-1 x) / 2).

    Its mean is df times the scale.
    """

    def _to_triangle(self, scale_factor: Any, factor: Any) -> Any:
        return solve_lower(scale_factor, factor)

    def _from_triangle(self, scale_factor: Any, triangle: Any) -> Any:
        return scale_factor @ triangle


class InverseWishart(_Bartlett):
    """In proportion to det(x)^(-(df + dimension + 1) / 2) exp(-trace(scale x^-1) / 2)."""

    def _to_triangle(self, scale_factor: Any, factor: Any) -> Any:
        return solve_lower(factor, scale_factor)

    def _from_triangle(self, scale_factor: Any, triangle: Any) -> Any:
        return solve_lower(triangle, scale_factor.mT).mT
