"""The multivariate normal and Student t, which depend on a value only through its distance."""

from collections.abc import Mapping
from functools import cached_property
from math import log, pi, prod
from typing import Any, ClassVar

import numpy as np

from logjoint.distributions.base import one_of, shape_of
from logjoint.distributions.composed import (
    Composed,
    distinct_rows,
    inside,
    repeated,
    unless_invalid,
    with_shape,
)
from logjoint.distributions.membership import is_lower_factor, is_symmetric
from logjoint.distributions.multivariate.fixed_matrices import shifted_distance
from logjoint.distributions.noise import Noise
from logjoint.distributions.supports import PositiveDefinite
from logjoint.graph.node import Node, Shape
from logjoint.graph.ops.linalg import inverted
from logjoint.graph.passes.affine import multiples
from logjoint.graph.passes.diagonals import diagonal_of
from logjoint.graph.passes.shifted import as_shifted
from logjoint.graph.tracing import Traced, functions

# Up to this dimension, distances are spelt out in elementwise ops. Those fuse, and a sum over many
# observations collapses to a few numbers.
_SPELT_OUT = 6
_POWER_IN_COVARIANCE = {"cov": 1, "precision": -1, "scale_tril": 2}
_INVERSE_FORM = {"cov": "precision", "precision": "cov"}


class _Elliptical(Composed):
    event_ndims: ClassVar[Mapping[str, int]] = {"loc": 1, "cov": 2, "precision": 2, "scale_tril": 2}
    loc: Any

    def __init__(self, loc: Any, matrices: dict[str, Any], **others: Any) -> None:
        self._form, matrix = one_of(type(self).__name__, **matrices)
        super().__init__(**others, loc=loc, **{self._form: matrix})
        event = self._last_axes(self._form, 2)[1:]
        if shape_of(self.loc)[-1:] != event:
            if shape_of(self.loc)[-1:] not in ((), (1,)):
                raise self._error(
                    f"expected loc to end in length {event[0]}, as {self._form} does, got shape "
                    f"{self.loc.shape}"
                )
            self.loc = self.loc + np.zeros(event)

    @property
    def event_shape(self) -> Shape:  # type: ignore[override]
        return self.loc.shape[-1:]

    def check_parameters(self) -> None:
        self._require("loc", np.isfinite, "finite")
        if self._form == "scale_tril":
            expected = "lower triangular with a positive diagonal"
            self._require(
                self._form, lambda a: is_lower_factor(a) & np.isfinite(a).all((-2, -1)), expected
            )
        else:
            self._require_in(self._form, PositiveDefinite())

    @cached_property
    def _factor(self) -> tuple[Any, Any, Any]:
        """The matrix's lower factor and log determinant, once for each distinct one, and the index
        that repeats them. The determinant is that of the scale, and NaN for an invalid matrix."""
        matrix, index = distinct_rows(getattr(self, self._form), 2)
        is_factor = self._form == "scale_tril"
        factor = matrix if is_factor else functions.cholesky(matrix)
        log_determinant = log_diagonal(factor).sum(axis=-1)
        valid = is_lower_factor(matrix) if is_factor else is_symmetric(matrix)
        signed = -log_determinant if self._form == "precision" else log_determinant
        return factor, unless_invalid(valid, signed), index

    def _distance(self, x: Any) -> tuple[Any, Any]:
        """The squared distance from `loc`, and the log determinant of the scale."""
        general, matrix = self._factored_distance(x), getattr(self, self._form)
        quick = self._by_structure(x, matrix.node) if isinstance(matrix, Traced) else None
        return tuple(map(functions.optimistic, quick, general)) if quick else general

    def _by_structure(self, x: Any, matrix: Node) -> tuple[Any, Any] | None:
        """The same with less work, if the way in which the matrix was made allows that."""
        if diagonal := diagonal_of(matrix):
            return self._diagonal_distance(x, Traced(diagonal))
        if len(terms := multiples(matrix)) == 1:
            return self._scaled_distance(x, Traced(terms[0][0]), terms[0][1])
        if self._form == "scale_tril":
            return None
        if own := inverted(matrix):
            return _Elliptical(self.loc, {_INVERSE_FORM[self._form]: Traced(own)})._distance(x)
        shifted = as_shifted(terms)
        return shifted and shifted_distance(shifted, x - self.loc, self._form == "precision")

    def _diagonal_distance(self, x: Any, diagonal: Traced) -> tuple[Any, Any]:
        power = _POWER_IN_COVARIANCE[self._form] / 2
        distance = (((x - self.loc) * diagonal**-power) ** 2).sum(axis=-1)
        return distance, functions.finite(np.log(diagonal).sum(axis=-1)) * power

    def _scaled_distance(self, x: Any, number: Any, fixed: Any) -> tuple[Any, Any]:
        unscaled = _Elliptical(self.loc, {self._form: fixed})
        distance, log_determinant = unscaled._factored_distance(x)
        power = _POWER_IN_COVARIANCE[self._form]
        return distance / number**power, log_determinant + np.log(number) * (power * len(fixed) / 2)

    def _factored_distance(self, x: Any) -> tuple[Any, Any]:
        factor, log_determinant, index = self._factor
        (side,) = self.event_shape
        if side <= _SPELT_OUT and (
            index is not None
            or prod(np.broadcast_shapes(x.shape[:-1], self.batch_shape)) >= 4 * factor.size // side
        ):
            is_precision = self._form == "precision"
            whitener = factor.mT if is_precision else solve_lower(factor, np.eye(side))
            offsets = [x[..., j] - self.loc[..., j] for j in range(side)]
            distance = 0.0
            for i in range(side):
                columns = range(i, side) if is_precision else range(i + 1)
                parts = [repeated(whitener[..., i, j], index) * offsets[j] for j in columns]
                distance = distance + sum(parts[1:], parts[0]) ** 2
        else:
            distance = _squared_length(self._whitened(x))
        if not isinstance(x, Traced) and (isinstance(distance, Traced) or np.isnan(distance).any()):
            distance = -inside(~np.isinf(x).any(axis=-1), -distance)
        return distance, repeated(log_determinant, index)

    def _whitened(self, x: Any) -> Any:
        factor, _, index = self._factor
        factor, offset = repeated(factor, index), x - self.loc
        if self._form == "precision":
            return _times(offset, factor)
        if type(factor) is type(offset) is np.ndarray and factor.ndim == offset.ndim == 2:
            return solve_lower(factor, offset.T).T
        return solve_lower(factor, offset[..., None])[..., 0]

    def _centred_draw(self, noise: Noise) -> Any:
        factor, log_determinant, index = self._factor
        factor, white = repeated(factor, index), noise.normal()
        if self._form == "precision":
            centred = functions.solve_triangular(factor, white[..., None], 1, lower=True)[..., 0]
        else:
            centred = _times(white, factor.mT)
        return unless_invalid(repeated(np.isfinite(log_determinant), index)[..., None], centred)


class MultivariateNormal(_Elliptical):
    """exp(-(x - loc)' cov^-1 (x - loc) / 2) / sqrt(det(2 pi cov)).

    Give `cov`, its inverse `precision`, or its lower Cholesky factor `scale_tril`.
    """

    def __init__(
        self, loc: Any, *, cov: Any = None, precision: Any = None, scale_tril: Any = None
    ) -> None:
        super().__init__(loc, {"cov": cov, "precision": precision, "scale_tril": scale_tril})

    def _logpdf(self, x: Any) -> Any:
        distance, log_determinant = self._distance(x)
        return -0.5 * distance - (log_determinant + 0.5 * log(2 * pi) * x.shape[-1])

    def _draw(self, noise: Noise) -> Any:
        return self.loc + self._centred_draw(noise)


class MultivariateStudentT(_Elliptical):
    """In proportion to (1 + (x - loc)' cov^-1 (x - loc) / df)^(-(df + dimension) / 2).

    The matrix is given as for the normal. It is a scale: the covariance is df / (df - 2) times it.
    """

    df: Any

    def __init__(
        self, df: Any, loc: Any, *, cov: Any = None, precision: Any = None, scale_tril: Any = None
    ) -> None:
        super().__init__(loc, {"cov": cov, "precision": precision, "scale_tril": scale_tril}, df=df)

    def check_parameters(self) -> None:
        super().check_parameters()
        self._require("df", lambda df: df > 0, "positive")

    @cached_property
    def _normaliser(self) -> tuple[Any, Any]:
        """The degrees of freedom, and the log density at the centre for a unit scale."""
        # Far beyond where it can be told from a normal.
        df = np.minimum(self.df, 1e100)
        steps, column = np.arange(float(self.event_shape[0])), np.expand_dims(df, -1)
        return df, (log_t_peak(column + steps) + 0.5 * np.log1p(steps / column)).sum(axis=-1)

    def _logpdf(self, x: Any) -> Any:
        distance, log_determinant = self._distance(x)
        df, normaliser = self._normaliser
        decay = np.log1p(distance / df)
        if isinstance(decay, Traced) or np.isinf(decay).any():
            decay = functions.optimistic(decay, self._without_overflow(decay, x, df))
        return (normaliser - log_determinant) - 0.5 * (df + x.shape[-1]) * decay

    def _without_overflow(self, decay: Any, x: Any, df: Any) -> Any:
        """The same log1p(distance / df), also where that ratio is beyond the doubles."""
        whitened = self._whitened(x)
        unit = functions.stop_gradient(abs(whitened).max(axis=-1))
        scaled = ((whitened / np.expand_dims(unit, -1)) ** 2).sum(axis=-1)
        far = 2 * np.log(unit) + np.log(scaled) - np.log(df)
        return np.where((decay > 600) & np.isfinite(far), far, decay)

    def _draw(self, noise: Noise) -> Any:
        mixing = with_shape(noise, noise.shape[:-1]).unit_gamma(0.5 * self.df)
        return self.loc + self._centred_draw(noise) / np.expand_dims(np.sqrt(mixing), -1)


def log_t_peak(df: Any) -> Any:
    """log(gamma((df + 1) / 2) / gamma(df / 2) / sqrt(pi df)), accurate for any df."""
    return functions.formula("student_t.logpdf", 0.0, df, 0.0, 1.0)


def log_diagonal(matrix: Any) -> Any:
    return np.log(np.diagonal(matrix, axis1=-2, axis2=-1))


def solve_lower(factor: Any, columns: Any) -> Any:
    return functions.solve_triangular(factor, columns, lower=True)


def _squared_length(rows: Any) -> Any:
    if isinstance(rows, Traced):
        return (rows**2).sum(axis=-1)
    return np.einsum("...i,...i", rows, rows)


def _times(rows: Any, matrix: Any) -> Any:
    return rows @ matrix if matrix.ndim == 2 else (rows[..., None, :] @ matrix)[..., 0, :]
