"""The inputs of a concrete run: where latents get their values, and which of them are linked."""

from __future__ import annotations

from math import prod
from typing import Any, Protocol

import numpy as np

from logjoint.errors import ModelError
from logjoint.modeling.checks import check_parameters, check_value
from logjoint.modeling.site import DRAWN, Site
from logjoint.values import PartialArray, Spelling, TransformedValue, ValueTree, VarName
from logjoint.values.nearby import Nearby, nearby
from logjoint.values.transformed import Stateless
from logjoint.values.varname import suggestion


class InitStrategy(Protocol):
    """Gives each latent site its value."""

    def value(self, rng: np.random.Generator, site: Site) -> Any: ...


class LinkStrategy(Protocol):
    """Says which sites have vector values in unconstrained space."""

    def links(self, address: VarName) -> bool: ...


class InitFromPrior(Stateless):
    """Draw each latent from its distribution."""

    def value(self, rng: np.random.Generator, site: Site) -> Any:
        distribution = site.distribution
        if not distribution.can_sample:
            raise site.error(
                f"{type(distribution).__name__} cannot be drawn from. Give the site a value or a "
                "proper prior, or use InitFromUniform"
            )
        site.origin = DRAWN
        try:
            return as_site_value(site, distribution.sample(rng, site.shape))
        except ModelError as error:
            raise site.error(error.problem) from None


class InitFromUniform:
    """Draw continuous latents uniformly in unconstrained space, and others from the prior."""

    def __init__(self, low: float = -2.0, high: float = 2.0) -> None:
        if not -np.inf < low <= high < np.inf:
            raise ValueError(f"expected finite low <= high, got {low} and {high}")
        self.low, self.high = low, high

    def value(self, rng: np.random.Generator, site: Site) -> Any:
        transform = site.distribution.support.transform
        if transform is None:
            return InitFromPrior().value(rng, site)
        check_parameters(site)
        site.origin = DRAWN
        site.linked_value = rng.uniform(self.low, self.high, transform.linked_shape(site.shape))
        return transform.forward(site.linked_value, site.shape)[0]


class InitFromParams:
    """Take latents from raw, vector or linked values. `fallback` supplies those that are absent."""

    def __init__(self, values: Any, fallback: InitStrategy | None = None) -> None:
        if not hasattr(values, "items"):
            raise TypeError(
                f"expected a dict from addresses to values, got {type(values).__name__}"
            )
        self.values = values
        self.fallback = fallback
        self._trees: dict[Spelling, ValueTree] = {}

    def tree(self, spelling: Spelling) -> ValueTree:
        """The values, with string addresses read as the model spells them."""
        tree = self._trees.get(spelling)
        if tree is None:
            is_tree = isinstance(self.values, ValueTree)
            tree = self._trees[spelling] = (
                self.values if is_tree else ValueTree(self.values, spelling)
            )
        return tree

    def value(self, rng: np.random.Generator, site: Site) -> Any:
        tree = self.tree(site.address.spelling)
        if not site.shape and (number := tree.number(site.address)) is not None:
            check_value(site, number, ModelError)
            return as_site_value(site, number)
        vector = _vector_value(tree, site) if tree.holds_objects(site.address) else None
        if vector is not None:
            value, present = _from_vector(site, vector), None
        elif (found := tree.cover(site.address, site.shape)) is not None:
            value, present = found
        elif self.fallback is not None:
            return self.fallback.value(rng, site)
        else:
            raise site.error(f"no value was given for it{_why_absent(tree, site)}")
        if present is not None:
            value = np.where(present, value, self._rest(rng, site, present))
        value = checked_numbers(site, value)
        if site.linked_value is None:
            check_value(site, value, ModelError)
        return as_site_value(site, value)

    def _rest(self, rng: np.random.Generator, site: Site, present: Any) -> Any:
        cell = site.address.at(tuple(np.argwhere(~present)[0].tolist()))
        if self.fallback is None:
            raise site.error(f"no value was given for {cell}")
        check_whole_events(site, present)
        rest = self.fallback.value(rng, site)
        site.linked_value = None
        return rest


def check_whole_events(site: Any, present: Any) -> None:
    """A vector or matrix that is drawn as one cannot be given in part."""
    events = tuple(range(-len(site.distribution.event_shape), 0))
    if events and (present.any(axis=events) != present.all(axis=events)).any():
        raise site.error("its elements are drawn together, so give all of them or none")


def checked_numbers(site: Site, value: Any) -> Any:
    """The value as numbers, which must have the site's shape."""
    if isinstance(value, float) and not site.shape:
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "fiub" or array.shape != site.shape:
        got = f"shape {array.shape}" if array.dtype.kind in "fiub" else repr(value)
        raise site.error(f"expected a value of shape {site.shape}, got {got}")
    return array


def as_site_value(site: Site, value: Any) -> Any:
    """Integers for a discrete site, so that they index, and floats for any other."""
    if not site.distribution.is_discrete:
        return np.array(value, dtype=np.float64) if site.shape else np.float64(value)
    if not site.shape and -(2**62) < value < 2**62 and value == (number := int(value)):
        return np.int64(number)
    if site.shape and np.all(np.abs(value) < 2**62):
        whole = np.array(value, dtype=np.int64)
        if np.all(whole == value):
            return whole
    return np.array(value, dtype=np.float64) if site.shape else np.float64(value)


def _vector_value(tree: ValueTree, site: Site) -> TransformedValue | None:
    found = [tree.get(address) for address, _ in site.units()]
    if len(found) == 1:
        return found[0] if isinstance(found[0], TransformedValue) else None
    vectors = [value for value in found if isinstance(value, TransformedValue)]
    if not vectors or len(vectors) < len(found):
        return None
    if len({vector.transform for vector in vectors}) > 1:
        raise site.error("some of its vector values are linked and some are not")
    return TransformedValue(np.concatenate([v.value for v in vectors]), vectors[0].transform)


def _from_vector(site: Site, vector: TransformedValue) -> Any:
    transform = site.distribution.support.transform if vector.is_linked else None
    shape = site.shape if transform is None else transform.linked_shape(site.shape)
    if vector.value.size != prod(shape):
        raise site.error(f"expected a vector of length {prod(shape)}, got {vector.value.size}")
    if transform is None:
        return vector.value.reshape(shape)
    if np.isnan(vector.value).any():
        raise site.error("its linked value is NaN")
    site.linked_value = vector.value.reshape(shape)
    return transform.forward(site.linked_value, site.shape)[0]


def _why_absent(tree: ValueTree, site: Site) -> str:
    if not tree.has_variable(site.address):
        near = suggestion(site.address, (name for name, _ in tree.variables()))
        return near.replace("; did you mean", "; is it misspelt as") or (
            ". Pass a fallback to InitFromParams to draw what is absent"
        )
    stored = tree[site.address.whole]
    if isinstance(stored, PartialArray) and not stored.is_numeric:
        return ": the vector values were made for other sites, and cannot be read in part"
    return f": '{site.address.whole}' has shape {np.shape(getattr(stored, 'mask', stored))}"


class LinkAll(Stateless):
    """Every continuous latent's vector value is in unconstrained space."""

    def links(self, address: VarName) -> bool:
        return True


class UnlinkAll(Stateless):
    """Every vector value is the value itself, flattened."""

    def links(self, address: VarName) -> bool:
        return False


class LinkSome:
    """Only the sites at or under these addresses are linked."""

    def __init__(self, *addresses: Any) -> None:
        single = len(addresses) == 1 and isinstance(addresses[0], list | set)
        self.addresses = tuple(addresses[0]) if single else addresses
        self._tops: dict[Spelling, Nearby[VarName]] = {}

    def links(self, address: VarName) -> bool:
        if (tops := self._tops.get(spelling := address.spelling)) is None:
            tops = nearby(VarName.of(top, spelling) for top in self.addresses)
            self._tops[spelling] = tops
        return any(top.covers(address) for top in tops.near(address))


class InitContext:
    """The inputs of `evaluate`, and nothing else."""

    __slots__ = ("init", "link", "rng")

    def __init__(
        self, rng: Any = None, init: InitStrategy | None = None, link: LinkStrategy | None = None
    ) -> None:
        self.rng = np.random.default_rng(rng)
        self.init: InitStrategy = InitFromPrior() if init is None else init
        self.link: LinkStrategy = UnlinkAll() if link is None else link
        for given, method, example in (
            (self.init, "value", "InitFromPrior()"),
            (self.link, "links", "LinkAll()"),
        ):
            if isinstance(given, type) or not hasattr(given, method):
                raise TypeError(f"expected a strategy such as {example}, got {given!r}")
