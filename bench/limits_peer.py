"""The regressions of `bench.limits` in NumPyro, written for speed, and the data that both use.

Censored rows are set apart, and a few counts are summed where JAX has no differentiable tail.
Run as a script, it prints the seconds of a gradient and the gradient itself for the named cases.
"""

import json
import sys
from timeit import repeat

import numpy as np

ROWS, COLUMNS = 2000, 4
POINT = np.array([1.4, 0.2, -0.1, 0.15, 0.6])  # The coefficients, and the log of a shape.
# Censoring is from above and truncation from below, at one count or at a bound for each row.
CASES = [
    *(
        f"{family}:{limit}:rows"
        for family in ("Gamma", "LogNormal", "Weibull")
        for limit in ("censored", "truncated")
    ),
    *(
        f"{family}:{limit}"
        for family in ("Poisson", "NegativeBinomial")
        for limit in (
            *("censored:5", "censored:20", "censored:rows"),
            *("truncated:1", "truncated:3", "truncated:rows"),
        )
    ),
]


def data(case):
    """Predictors, outcomes and the bound. Up to a third of the rows are censored."""
    (family, limit, at), rng = case.split(":"), np.random.default_rng(0)
    x = np.column_stack(
        [np.full(ROWS, 1.9 if at == "20" else 1), rng.normal(size=(ROWS, COLUMNS - 1))]
    )
    y = rng.gamma(2, np.exp(x @ POINT[:-1]) / 2)
    bound = rng.uniform(2, 8, ROWS) if limit == "censored" else rng.uniform(0, 3, ROWS)
    if family in ("Poisson", "NegativeBinomial"):
        y, bound = rng.poisson(y), np.ceil(bound) if at == "rows" else int(at)
    return x, np.minimum(y, bound) if limit == "censored" else y + bound, bound


def numpyro_model(case):
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from jax.scipy import special

    (family, limit, _), (x, y, bound) = case.split(":"), data(case)

    def logpdf(y, eta, shape):
        if family == "Poisson":
            return y * eta - jnp.exp(eta) - special.gammaln(y + 1.0)
        if family == "NegativeBinomial":
            ways = special.gammaln(y + shape) - special.gammaln(shape) - special.gammaln(y + 1.0)
            log_odds = eta - jnp.log(shape)
            return ways + y * log_odds - (y + shape) * jnp.log1p(jnp.exp(eta) / shape)
        return {
            "Gamma": lambda: dist.Gamma(shape, shape * jnp.exp(-eta)),
            "LogNormal": lambda: dist.LogNormal(eta, shape),
            "Weibull": lambda: dist.Weibull(jnp.exp(eta), shape),
        }[family]().log_prob(y)

    def log_above(end, eta, shape):
        if family == "Gamma":
            return jnp.log(special.gammaincc(shape, shape * jnp.exp(-eta) * end))
        if family == "LogNormal":
            return special.log_ndtr((eta - np.log(end)) / shape)
        if family == "Weibull":
            return -jnp.exp(shape * (np.log(end) - eta))
        mean = jnp.exp(eta)
        is_poisson = family == "Poisson"
        below = term = jnp.exp(-mean if is_poisson else -shape * jnp.log1p(mean / shape))
        for k in range(1, int(np.max(end))):
            term *= (mean if is_poisson else mean / (mean + shape) * (shape + k - 1)) / k
            below += term * (k < end)
        return jnp.log1p(-below)

    def model():
        point = numpyro.sample("point", dist.Normal(0, 1).expand([len(POINT)]))
        beta, shape = point[:-1], jnp.exp(point[-1])
        if limit == "censored":
            at = y == bound
            numpyro.factor("seen", logpdf(y[~at], x[~at] @ beta, shape))
            end = bound[at] if np.ndim(bound) else bound
            numpyro.factor("beyond", log_above(end, x[at] @ beta, shape))
        else:
            numpyro.factor("y", logpdf(y, x @ beta, shape) - log_above(bound, x @ beta, shape))

    return model


def timed(case):
    import jax
    from numpyro.infer.util import potential_energy

    model = numpyro_model(case)
    both = jax.value_and_grad(lambda point: -potential_energy(model, (), {}, {"point": point}))
    # Twenty points in one call, so that dispatch is not counted.
    run, points = jax.jit(lambda points: jax.lax.map(both, points)), np.tile(POINT, (20, 1))
    gradient = run(points)[1][0].tolist()
    return min(repeat(lambda: jax.block_until_ready(run(points)), number=1)) / 20, gradient


if __name__ == "__main__":
    import numpyro

    numpyro.enable_x64()
    numpyro.enable_validation(False)
    print(json.dumps({case: timed(case) for case in sys.argv[1:]}))
