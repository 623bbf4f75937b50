"""Coordinates in which centred hierarchies have no funnel: their density, and their tuning.

Take theta ~ Normal(loc, scale) with a latent scale, and suppose that the data say about as much of
an element as one observation `centre` with some `precision`. Then its conditional posterior has a
known mean and standard deviation, and the sampler moves z in

    theta = mean + deviation * z.

Where the scale is small against the data's, this is the non-centred form; where it is large, the
centred one. So it suits weak data, strong data, and a posterior that spans both. Any precision and
centre give the same posterior: they only decide how well the sampler mixes.

A chain's vector is the flat one with z in the place of each hierarchical value, followed by each
one's precision and centre. Warm-up measures those from the likelihood's slope and curvature.

Where the model itself multiplies a standard latent by a scale, theta is that product, and the
user's coordinate is the standard one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from logjoint.distributions import LogNormal
from logjoint.graph import build as g
from logjoint.graph.derivative import gradients
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import Array, Node
from logjoint.graph.tracing import as_node
from logjoint.inference.hierarchies import Group
from logjoint.inference.space import RowFunction, Space
from logjoint.modeling.definitions import Place, define_sites
from logjoint.modeling.site_graph import SiteGraph, total

# Shares of warm-up after which the coordinates are tuned, and the draws that each time takes.
_TUNING_TIMES = (0.03, 0.07, 0.14, 0.25)
DRAWS_USED = 20
_FEWEST_DRAWS = 4
# Where the prior has less than this share of the precision, on average over at least so many
# values, the user's own coordinates are as good. With enough values, they are also cheaper.
_STRONG_DATA, MANY_GROUPS, _WORTH_SWITCHING = 0.1, 20, 100
_FIRST_SERIES_PRECISION = 100.0
# Arrays of this size stay in the cache, and need no fresh pages.
_ELEMENTS_AT_ONCE = 1 << 12


def tuning_stretches(warmup: int) -> list[range]:
    """The iterations whose draws each tuning uses."""
    ends = [
        max(int(share * warmup), min(10 * (k + 1), warmup // 2))
        for k, share in enumerate(_TUNING_TIMES)
    ]
    stretches = [
        range(max(end - DRAWS_USED, (before + end) // 2), end)
        for before, end in zip([0, *ends], ends, strict=False)
    ]
    return [stretch for stretch in stretches if len(stretch) >= _FEWEST_DRAWS]


def probe_steps(slopes: Array, rng: Any) -> Array:
    """Steps of about half a conditional standard deviation, to measure curvature with.

    Each has a random sign, so that the elements' effects on each other average out.
    """
    return np.fmin(0.5 / slopes.std(axis=0), 0.5) * (2 * rng.integers(2, size=slopes.shape) - 1)


class Funnels:
    def __init__(self, space: Space) -> None:
        self._space = space
        self.where = space.coordinates_of([s for group in space.groups for s in group.sites])
        count = len(self.where)
        self.tuning = g.placeholder((2 * count,), "tuning")
        linked, deviations, slopes, terms, parents, start = [], [], [], [], [], 0
        own, units = [], []
        definitions: dict[Node, Node] = {}
        steps: dict[SiteGraph, tuple[Node, Node]] = {}
        for group in space.groups:
            z, loc, scale, end = space.linked(group), group.loc(), group.scale(), start + group.size
            precision, centre = (g.rows(self.tuning, k + start, k + end) for k in (0, count))
            # Where the passes know the sign, they need not guard the root and the logarithm.
            precision = g.apply("abs", precision)
            gain = 1.0 + precision * g.apply("square", scale)
            shrinkage = 1.0 / g.apply("sqrt", gain)
            deviation = scale * shrinkage
            attraction = deviation * precision
            if group.mixing:
                free = shrinkage * (z + attraction * centre)
                standard = group.mixing.solved(free, shrinkage * attraction)
            else:
                standard = shrinkage * (z + attraction * (centre - loc))
            linked.append(loc + scale * standard)
            own.append(standard if group.factors else linked[-1])
            units.append(shrinkage if group.factors else deviation)
            if group.is_series:
                offsets = group.split(deviation * (z + attraction * centre))
                weights = group.split(shrinkage * shrinkage)
                steps |= {site: (offsets[site], weights[site]) for site in group.sites}
            else:
                definitions |= group.values(own[-1])
            prior, slope = _prior_and_slope(group, standard, scale)
            terms += [prior, -0.5 * g.apply("log", gain)]
            deviations.append(deviation)
            slopes.append(slope / scale)
            parents.append([g.broadcast_to(node, z.shape) for node in (loc, scale)])
            start = end
        resolve = space.resolver(definitions | _series_values(steps))
        self.log_density = total(resolve([space.target.log_density, *terms]))
        log_volume = total([g.apply("log", unit) for unit in units])
        outputs = [*map(g.concatenate, (linked, deviations, slopes)), log_volume]
        sizes = [group.size for group in space.groups]
        self._is_standardised = np.repeat([bool(group.factors) for group in space.groups], sizes)
        if self._is_standardised.any():
            outputs.insert(0, g.concatenate(own))
        self._describe = RowFunction([space.x, self.tuning], resolve(outputs))
        self._resolve = resolve
        self._parents = [g.concatenate(side) for side in zip(*parents, strict=True)]
        self._user_parents = space.resolve(self._parents)

    def parents(self) -> list[Node]:
        """Each value's location and scale, as functions of a chain's vector."""
        return self._resolve(self._parents)

    def untuned(self) -> Array:
        """The non-centred form, except for a series, which might then explode."""
        groups = self._space.groups
        precisions = [_FIRST_SERIES_PRECISION * group.is_series for group in groups]
        each = np.repeat(precisions, [group.size for group in groups])
        return np.concatenate([each, np.zeros(len(each))])

    def to_user(self, draws: Array, tuning: Array) -> Array:
        """Puts the draws in the user's coordinates. Returns what their log density loses by it."""
        log_volume, rows = np.empty(len(draws)), 1 + _ELEMENTS_AT_ONCE // len(self.where)
        for start in range(0, len(draws), rows):
            part = slice(start, start + rows)
            draws[part, self.where], *_, log_volume[part] = self._describe(draws[part], tuning)
        return log_volume

    def from_user(self, point: Array, tuning: Array) -> Array:
        loc, scale = evaluate(self._user_parents, {self._space.x: point})
        precision, centre = tuning.reshape(2, -1)
        point = point.copy()
        with np.errstate(all="ignore"):
            own, root = point[self.where], np.sqrt(1 + precision * scale**2)
            standard = np.where(self._is_standardised, own, (own - loc) / scale)
            point[self.where] = standard * root - scale / root * precision * (centre - loc)
        return point

    def pulls(self, rows: Array, tuning: Array, slopes: Array) -> Array:
        """The likelihood's slopes by the hierarchical values, given the density's by the rows."""
        *_, deviation, prior, _ = self._describe(rows, tuning)
        return slopes[:, self.where] / deviation - prior

    def are_needless(self, draws: Array, tuning: Array) -> bool:
        """Whether the data pin down so many values, so well, that no chain could reach a neck."""
        if len(self.where) < _WORTH_SWITCHING:
            return False
        *_, deviation, _, _ = self._describe(draws, tuning)
        prior_share = 1 - deviation**2 * tuning[: len(self.where)]
        sizes = [group.size for group in self._space.groups]
        return all(
            part.mean(axis=1).max() < _STRONG_DATA and part.shape[1] >= MANY_GROUPS
            for part in np.split(prior_share, np.cumsum(sizes)[:-1], axis=1)
        )

    def tuned(
        self,
        draws: Array,
        tuning: Array,
        gradient: Callable[[Array], Array],
        rng: Any,
        is_tuned: Array | bool,
    ) -> Array:
        """The chain's whole vector at the last of these draws, in newly tuned coordinates."""
        count, size = len(draws), len(self.where)
        with np.errstate(all="ignore"):
            slopes = gradient(draws)[:, self.where]
            steps = probe_steps(slopes, rng)
            points = np.concatenate([draws, draws])
            points[count:, self.where] += steps
            described = self._describe(points, tuning)
            own, (linked, deviation, prior, _) = described[0], described[-4:]
            slopes = np.concatenate([slopes, gradient(points[count:])[:, self.where]])
            pull = slopes / deviation - prior
            curvature = (pull[:count] - pull[count:]) / (steps * deviation[:count])
            usable = np.isfinite(curvature)
            curvature = np.where(usable, curvature, 0)
            seen = usable.sum(axis=0)
            precision = curvature.sum(axis=0) / seen
            doubt = np.sqrt((usable * (curvature - precision) ** 2).sum(axis=0)) / seen
            # Hard limits have no curvature, but they too keep draws far closer than the prior does.
            prior_precision = (deviation[:count] ** -2.0).max(axis=0) - tuning[:size]
            confinement = 0.02 / linked[:count].var(axis=0) - prior_precision
            precision = np.maximum(precision, doubt)
            precision = np.where(
                np.isfinite(confinement), np.maximum(precision, confinement), precision
            )
            centre = linked[:count].mean(axis=0) + pull[:count].mean(axis=0) / precision
        known = np.isfinite(centre) & np.isfinite(precision) & (precision > 0) & is_tuned
        new = np.where(np.tile(known, 2), np.concatenate([precision, centre]), tuning)
        point = draws[-1].copy()
        point[self.where] = own[count - 1]
        point = self.from_user(point, new)
        if not np.isfinite(point).all():
            point, new = draws[-1], tuning
        return np.concatenate([point, new])


def _prior_and_slope(group: Group, standard: Node, scale: Node) -> list[Node]:
    """The log density of the standardised values, and its gradient."""
    own = g.placeholder(standard.shape)
    prior = g.reduce_sum(group.standard_log_density(own, scale))
    return g.substitute([prior, *gradients(prior, [own])], {own: standard})


def _series_values(steps: dict[SiteGraph, tuple[Node, Node]]) -> dict[Node, Node]:
    """Each value is an offset plus a weight times its location, so only that runs step by step."""

    def in_step(site: SiteGraph, here: SiteGraph, place: Place) -> Node:
        offset, weight = (place.of_site(site, array) for array in steps[site])
        linked = offset + weight * as_node(here.distribution.loc)
        return g.apply("exp", linked) if type(here.distribution) is LogNormal else linked

    return define_sites(list(steps), in_step)
