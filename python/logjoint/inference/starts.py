"""Where chains start.

One uniform draw in linked space can land where the density is so low, or so rough, that a chain
never leaves. So each chain draws several, and takes the first that is not far below the best. If
none has a finite density, it looks nearer, further, and in the prior.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import Array, Node, dependents, topological
from logjoint.graph.tracing import Traced
from logjoint.inference.blocks import Elementwise, discrete_bounds
from logjoint.inference.funnels import Funnels
from logjoint.inference.given import Given, depends_on_others, linked
from logjoint.inference.once import made_once
from logjoint.inference.space import Space
from logjoint.modeling.definitions import draw_sites, resolve
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph

_CANDIDATES = 12
_NEAR_THE_BEST = 25.0
# Of the uniform draws in each round; None stands for draws from the prior.
_RADII = (2.0, 0.5, None, 2.0, 0.01, 6.0, None, 20.0, 200.0, 1e4)
_REPAIRS, _REPAIR_ROUNDS = 2, 120
_PRIOR_DRAWS = 40

# Gives sweeps that cover the discrete coordinates.
Sweeps = Callable[[], list[Elementwise]]


class Starts:
    """Points are a chain's whole vector: the flat one, then any tuning of its funnels."""

    def __init__(self, space: Space, funnels: Funnels | None) -> None:
        self._space, self._funnels = space, funnels
        self._tuning = funnels.untuned() if funnels else np.empty(0)
        self._discrete = space.coordinates_of(space.discrete)
        self._is_rescaled = np.zeros(space.dimension, bool)
        self._is_rescaled[funnels.where if funnels else []] = True

    @made_once
    def bounds(self) -> tuple[Array, Array, Array]:
        return discrete_bounds(self._space)

    def find(
        self, given: Given, rng: Any, log_density: Callable[[Array], float], sweeps: Sweeps
    ) -> Array:
        """`log_density` must be -inf wherever a step could not start."""
        tried: list[Array] = []
        whole = [site for site, value in given.items() if not np.isnan(value).any()]
        is_whole = len(whole) == len(self._space.latents)
        unmet = None
        for radius in _RADII[:1] if is_whole else _RADII:
            found: list[tuple[Array, float]] = []
            candidates = self._candidates(given, radius, 1 if is_whole else _CANDIDATES, rng)
            for number, (point, is_given) in enumerate(candidates):
                if unmet := self._unmet(given, is_given):
                    continue
                if found and self._discrete.size:
                    point[self._discrete] = found[0][0][self._discrete]
                height = log_density(point)
                if height == -np.inf and self._discrete.size and not found and number < _REPAIRS:
                    self._repair(point, is_given, sweeps(), rng)
                    height = log_density(point)
                if height > -np.inf:
                    found.append((point, height))
                elif number < 2:
                    tried.append(point)
            if found:
                best = max(height for _, height in found)
                return next(point for point, height in found if height >= best - _NEAR_THE_BEST)
        if unmet and not tried:
            raise unmet.error("init: the value is outside the bounds that other latents set for it")
        raise self._blame(tried, bool(given))

    def _unmet(self, given: Given, is_given: Array) -> SiteGraph | None:
        """A site whose given value is outside the bounds that it has at this point."""
        for site, value in given.items():
            if depends_on_others(site):
                rank = site.distribution.support.transform.event_rank
                is_wanted = ~np.isnan(value).any(axis=tuple(range(-rank, 0)))
                is_met = is_given[self._space.coordinates(site)].reshape(is_wanted.size, -1)
                if not is_met[is_wanted.ravel()].all():
                    return site
        return None

    def prior_shape(self) -> tuple[Array, Array]:
        """A centre and a spread for each coordinate, from the prior where it can be drawn from."""
        rng = np.random.default_rng(0)
        points = np.array([p for p, _ in self._candidates({}, None, _PRIOR_DRAWS, rng)])
        low, middle, high = np.sort(points, axis=0)[[_PRIOR_DRAWS // k for k in (8, 2, -8)]]
        return middle, np.where(high > low, 0.6 * (high - low), 1.0)

    def _candidates(
        self, given: Given, radius: float | None, count: int, rng: Any
    ) -> Iterator[tuple[Array, Array]]:
        """Points, each with which of its coordinates the user gave."""
        dimension = self._space.dimension
        settled = self._coordinates(
            {s: v for s, v in given.items() if not depends_on_others(s)}, None
        )
        waiting = {site: value for site, value in given.items() if depends_on_others(site)}
        for _ in range(count):
            point = np.concatenate([rng.uniform(-1, 1, dimension) * (radius or 2.0), self._tuning])
            if self._discrete.size:
                lower, upper, _ = (array[self._discrete] for array in self.bounds)
                offsets = np.floor(np.abs(point[self._discrete]))
                point[self._discrete] = _inside(
                    np.where(lower > -np.inf, lower, 0) + offsets, lower, upper
                )
            if radius is None:
                self._impose(point, np.full(dimension, np.nan), self._prior_draw(point, given, rng))
            yield (
                point,
                self._impose(point, settled, waiting) if given else np.zeros(dimension, bool),
            )

    def _coordinates(self, values: Given, point: Array | None) -> Array:
        wanted = np.full(self._space.dimension, np.nan)
        for site, value in values.items():
            where = self._space.coordinates(site)
            wanted[where] = linked(site, value, self._space, point)
            if point is not None:
                point[where] = np.where(np.isfinite(wanted[where]), wanted[where], point[where])
        return wanted

    def _impose(self, point: Array, settled: Array, waiting: Given) -> Array:
        """Moves the point to the coordinates in `settled` and the values in `waiting`."""
        flat, funnels = point[: self._space.dimension], self._funnels
        wanted = settled
        # Bounds and hierarchies each move what the other depends on.
        for turn in range(3 if waiting else 1):
            if turn:
                wanted = np.where(
                    np.isnan(settled), self._coordinates(waiting, self._as_user(point)), settled
                )
            is_given = np.isfinite(wanted)
            is_direct = is_given & ~self._is_rescaled
            flat[is_direct] = wanted[is_direct]
            if funnels and is_given[funnels.where].any():
                user = np.where(is_given, wanted, self._as_user(point))
                flat[:] = funnels.from_user(user, self._tuning)
        return is_given

    def _as_user(self, point: Array) -> Array:
        rows = point[None, : self._space.dimension].copy()
        if self._funnels:
            self._funnels.to_user(rows, self._tuning)
        return rows[0]

    @made_once
    def _drawn(self) -> dict[SiteGraph, Node]:
        """Draws from the prior, in which the latents that have none keep their placeholders."""
        sites = [site for site in self._space.sites if site in self._drawable]
        nodes = resolve([site.value for site in sites], draw_sites(sites))
        return dict(zip(sites, nodes, strict=True))

    @made_once
    def _drawable(self) -> set[SiteGraph]:
        latents = (site for site in self._space.sites if site.role is Role.LATENT)
        return {site for site in latents if site.distribution.can_sample}

    def _prior_draw(self, point: Array, given: Given, rng: Any) -> Given:
        space = self._space
        rest = [site for site in space.latents if site not in self._drawable]
        values = evaluate([space.values[s.address] for s in rest], {space.x: self._as_user(point)})
        known = {site.value: value for site, value in zip(rest, values, strict=True)}
        known |= {self._drawn.get(s, s.value): v for s, v in given.items() if not np.isnan(v).any()}
        sites = [site for site in space.latents if site in self._drawable]
        try:
            draws = evaluate([self._drawn[site] for site in sites], known, rng)
        except (
            ValueError,
            OverflowError,
        ):  # A vague prior drew parameters that no generator takes.
            return {}
        return dict(zip(sites, draws, strict=True))

    def _repair(self, point: Array, is_given: Array, sweeps: list[Elementwise], rng: Any) -> None:
        """Tries other values for the discrete elements that touch a term that is not finite."""
        for attempt in range(_REPAIR_ROUNDS):
            is_mended = True
            for block in sweeps:
                where, faults = block.coordinates, block.faults(point)
                is_changed = (faults > 0) & ~is_given[where]
                if not is_changed.any():
                    continue
                is_mended = False
                lower, upper, _ = (array[where] for array in self.bounds)
                before = point[where]
                if attempt % 3 == 0:  # Counts that the data bound from below want to be large.
                    values = np.where(lower > -np.inf, lower, 0) + np.floor(1.7 ** (attempt // 3))
                else:
                    reach = np.fmin(upper - lower + 1, 1 + np.abs(before) * rng.uniform() ** 2)
                    values = np.floor(before + reach * rng.uniform(-1, 1, len(where)))
                    is_changed &= rng.uniform(size=len(where)) < 0.5
                point[where] = np.where(is_changed, _inside(values, lower, upper), before)
                point[where] = np.where(block.faults(point) > faults, before, point[where])
            if is_mended:
                return

    def _blame(self, points: list[Array], has_init: bool) -> ModelError:
        space = self._space
        scored = [site for site in space.sites if site.is_scored]
        terms = space.resolve([site.log_density for site in scored])
        summed = space.target.marginal.summed if space.target.marginal else []
        unknown = dependents(topological(terms), [site.value for site in summed])
        known = {s: term for s, term in zip(scored, terms, strict=True) if term not in unknown}
        faults: Counter[SiteGraph] = Counter()
        for point in points:
            values = evaluate(list(known.values()), {space.x: self._as_user(point)})
            faults.update(s for s, v in zip(known, values, strict=True) if not np.isfinite(v).all())
        at = "with the values in init" if has_init else "at any of the points tried"
        advice = "Check its data and parameters" + (
            "" if has_init else ", or give init= a valid point"
        )
        hidden = [site for site in scored if site not in known]
        if faults and (faults.most_common(1)[0][1] >= len(points) or not hidden):
            site = faults.most_common(1)[0][0]
            if site.failure is not None:
                return site.error(f"the model raises {site.failure!r} {at}")
            detail = self._bad_parameter(site, points[0]) or self._bad_datum(
                site, known[site], points
            )
            return site.error(
                f"no chain can start, as its log density is not finite {at}{detail}. {advice}"
            )
        if hidden:
            return hidden[-1].error(
                f"no chain can start: {at}, no values of the discrete latents give a finite log "
                f"density to this site and the others that read them. {advice}"
            )
        return ModelError(
            f"no chain can start: the log density is finite, but its gradient is not {at}. Look "
            "for a square root, a norm or a power at zero, or use a sampler without gradients"
        )

    def _bad_parameter(self, site: SiteGraph, point: Array) -> str:
        known = {self._space.x: self._as_user(point)}

        def concrete(value: Any, _: int) -> Any:
            is_traced = isinstance(value, Traced)
            return evaluate(self._space.resolve([value.node]), known)[0] if is_traced else value

        try:
            if site.distribution is not None:
                site.distribution.map_parameters(concrete).check_parameters()
        except ModelError as error:
            return f" ({error.problem})"
        return ""

    def _bad_datum(self, site: SiteGraph, terms: Node, points: list[Array]) -> str:
        """The first observation that no point explains, such as a 0 under a `LogNormal`."""
        if (
            site.role is not Role.OBSERVED
            or not site.value.is_constant
            or terms.shape != site.shape
        ):
            return ""
        found = [evaluate([terms], {self._space.x: self._as_user(point)})[0] for point in points]
        for cell in np.argwhere(~np.isfinite(found).any(axis=0)).tolist():
            where = f" at {site.address.at(tuple(cell))}" if cell else ""
            return f" (the observation{where} is {site.value.value[tuple(cell)]:.15g})"
        return ""


def _inside(values: Array, lower: Array, upper: Array) -> Array:
    return np.clip(values, lower, upper) + 0.5
