"""The shape of a site's value, from what the site says, and the complaints when that disagrees."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from logjoint.errors import ModelError
from logjoint.modeling.site import Dims
from logjoint.values.indices import Shape


def as_shape(shape: Any) -> Shape:
    """A tuple of lengths from one length or several."""
    if type(shape) is int and shape >= 0:
        return (shape,)
    lengths = []
    is_several = isinstance(shape, tuple | list) or getattr(shape, "ndim", 0) > 0
    for length in shape if is_several else [shape]:
        if isinstance(length, float) and length.is_integer():
            length = int(length)
        try:
            lengths.append(operator.index(length))
        except TypeError as error:
            if isinstance(error, ModelError):
                raise
            raise ModelError(f"expected a shape of whole numbers, got {shape!r}") from None
    if min(lengths, default=0) < 0:
        raise ModelError(f"expected a shape with no negative length, got {shape!r}")
    return tuple(lengths)


def as_dims(dims: Any) -> Dims:
    """A tuple with a name, or None, for each axis."""
    names = (dims,) if isinstance(dims, str) else dims
    if not isinstance(names, tuple | list) or not all(isinstance(n, str | None) for n in names):
        raise ModelError(f"expected dims to be a name or a tuple of names, got {dims!r}")
    return tuple(names)


def site_shape(
    distribution: Any, selected: Shape, declared: Shape | None, observed: Shape | None
) -> Shape:
    """The shape of the value, given the cells that the address selects, `shape=` and `obs=`."""
    own: Shape = distribution.batch_shape + distribution.event_shape
    if observed is not None:
        if declared is not None and declared != observed:
            raise ModelError(f"shape= is {declared}, but obs has shape {observed}")
        shape, source = observed, "obs has"
    elif declared is not None:
        shape, source = declared, "shape= gives"
    elif own[: len(selected)] == selected:
        return own
    else:
        shape, source = selected, "the address selects"
    if own != shape and not broadcasts_to(own, shape):
        raise ModelError(
            f"{source} shape {shape}, but the distribution has shape {own}{_hint(own, shape)}"
        )
    return shape


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Whether NumPy would stretch `shape` to `target`, leaving `target` as it is."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(have in (1, need) for have, need in pairs)


def _hint(own: Shape, shape: Shape) -> str:
    if [n for n in own if n != 1] == [n for n in shape if n != 1]:
        return ". One is a column and the other a vector: use .ravel() or x[:, 0]"
    if len(shape) == 1 and own == shape * 2:
        return ". A column was probably broadcast against a vector: use .ravel() or x[:, 0] on it"
    if len(own) == 1 and len(shape) > 1 and own[0] == shape[0]:
        return ". Shapes are matched from the last axis: use parameter[:, None] for one a row"
    if len(own) == 2 and own[:1] == shape:
        return ". For a linear predictor write X @ beta, not X * beta"
    return ""


def check_selection(selected: Shape, shape: Shape) -> None:
    """A value must have one element, or one row, for each cell that its address selects."""
    if shape[: len(selected)] != selected:
        raise ModelError(f"the address selects shape {selected}, but the value has shape {shape}")


def shape_from_coords(dims: Dims, coords: Mapping[str, Any]) -> Shape | None:
    """The shape that labels give to these dims, if all of them have labels."""
    if dims and all(name in coords for name in dims):
        return tuple(len(coords[str(name)]) for name in dims)
    return None


def check_order(
    what: str, rows: Any, dims: Iterable[str | None] | None, coords: Mapping[str, Any]
) -> None:
    """Rows are matched by position, so a pandas index of a dim's labels must be in their order."""
    alike = {dim: coords[dim].tolist() for dim in dims or () if dim is not None and dim in coords}
    if not alike or hasattr(rows, "step"):  # A RangeIndex only counts the rows.
        return
    given = rows.tolist()
    for dim, labels in alike.items() if given not in alike.values() else ():
        if len(given) == len(labels) and set(given) == set(labels):
            raise ModelError(
                f"{what} has the labels of '{dim}' in another order. Use .loc[labels] "
                "to put it in that of with_coords, or .to_numpy() to pair them by position"
            )


def check_same_labels(dim: str, first: Any, second: Any) -> None:
    """A run has one set of labels for each dim, however many submodels give it some."""
    if first is not second and first.tolist() != second.tolist():
        raise ModelError(
            f"two submodels give the dim '{dim}' different labels. Give each a dim of its own name"
        )


def check_dims(
    dims: tuple[str | None, ...], shape: Shape, coords: Mapping[str, Any], lengths: dict[str, int]
) -> None:
    """Each dim has one length in a run, which `lengths` records."""
    if len(dims) != len(shape):
        raise ModelError(f"dims {dims} names {len(dims)} axes, but the value has shape {shape}")
    for name, length in zip(dims, shape, strict=True):
        if name in coords and len(coords[str(name)]) != length:
            raise ModelError(
                f"dim '{name}' has length {length} here, but with_coords gave it "
                f"{len(coords[str(name)])} labels"
            )
        if name is not None and lengths.setdefault(name, length) != length:
            raise ModelError(
                f"dim '{name}' has length {length} here, but {lengths[name]} at an earlier site"
            )
