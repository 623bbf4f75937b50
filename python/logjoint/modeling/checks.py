"""Checks of a site's concrete values and parameters, with messages that name the cell."""

from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.modeling.site import DataError, Role, Site

_AS_PYTHON: dict[type, type] = {np.float64: float, np.int64: int, np.bool_: int}


def check_parameters(site: Site) -> None:
    """DataError if a concrete parameter of the site's distribution is invalid."""
    try:
        site.distribution.check_parameters()
    except ModelError as error:
        raise site.error(error.problem, DataError) from None


def check_value(site: Site, value: Any, kind: type[ModelError] = DataError) -> None:
    """An error if a concrete value is NaN or outside the part of the support that is concrete."""
    support = site.distribution.support
    plain = _AS_PYTHON.get(type(value))
    inside = support.contains(plain(value) if plain else value)
    if inside is True or np.count_nonzero(inside) == getattr(inside, "size", 1):
        return
    position = tuple(np.argwhere(~np.asarray(inside))[0].tolist())
    culprit = np.asarray(value)[position]
    where = f" at {site.address.at(position)}" if position else ""
    what = "the observation" if site.role is Role.OBSERVED else "the value"
    if np.isnan(culprit).any():
        mend = ". Mark missing data with np.ma.masked_invalid(y)" * (site.role is Role.OBSERVED)
        raise site.error(f"{what}{where} is NaN{mend}", kind)
    shown = (
        np.array2string(culprit, threshold=10, separator=", ")
        if culprit.ndim
        else f"{culprit:.15g}"
    )
    raise site.error(
        f"{what}{where} is {shown}, outside the support of {type(site.distribution).__name__}: "
        f"expected {support.describe()}{_counting_hint(site, value, support)}",
        kind,
    )


def _counting_hint(site: Site, value: Any, support: Any) -> str:
    upper = getattr(support, "upper", None)
    has_categories = support.is_discrete and isinstance(upper, int | float)
    if (
        has_categories
        and not site.address.spelling.origin
        and np.min(value) > 0
        and np.max(value) - 1 == upper
    ):
        return ". Categories count from 0: subtract 1 from codes that count from 1"
    return ""
