"""The distributions of both dialects, mapped onto logjoint's families."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from logjoint import distributions as dist
from logjoint.bugs.language import continuous, discrete, multivariate
from logjoint.bugs.language.dialects import Reading
from logjoint.bugs.language.functions import inverse
from logjoint.bugs.language.syntax import Call
from logjoint.distributions.multivariate.softmax import logits_behind
from logjoint.distributions.supports import PositiveDefinite
from logjoint.errors import did_you_mean
from logjoint.graph.node import Node
from logjoint.graph.tracing import Traced, as_node


class Domain(NamedTuple):
    """What a parameter may be: its number of axes, and a test of one concrete value."""

    rank: int
    words: str
    contains: Callable[[Any], Any]


def _is_count(x: Any) -> Any:
    return (x >= 0) & (x == np.floor(x))


REAL = Domain(0, "a finite number", np.isfinite)
POSITIVE = Domain(0, "positive", lambda x: x > 0)
NOT_NEGATIVE = Domain(0, "at least 0", lambda x: x >= 0)
PROBABILITY = Domain(0, "between 0 and 1", lambda x: (x >= 0) & (x <= 1))
COUNT = Domain(0, "a whole number of at least 0", _is_count)
VECTOR = Domain(1, "finite", lambda x: np.isfinite(x).all(-1))
POSITIVES = Domain(1, "positive", lambda x: (x > 0).all(-1))
WEIGHTS = Domain(1, "at least 0, and not all 0", discrete.are_weights)
INCREASING = Domain(1, "increasing", lambda x: (np.diff(x) >= 0).all(-1))
MATRIX = Domain(2, "symmetric and positive definite", PositiveDefinite().contains)


@dataclass(frozen=True)
class Family:
    """`build` takes the BUGS parameters. A draw has `event` axes, each as long as the vectors."""

    build: Callable[..., dist.Distribution]
    parameters: dict[str, Domain]
    event: int = 0
    dialect: str | None = None  # the only one that has it
    is_proper: bool = True
    has_cdf: bool = True
    must_be_observed: bool = False
    has_structural_zeros: bool = False
    split: Callable[..., Any] | None = None  # for a node that is partly observed


def _family(build: Callable[..., dist.Distribution], **parameters: Domain) -> Family:
    return Family(build, parameters)


def _jags(build: Callable[..., dist.Distribution], **parameters: Domain) -> Family:
    return Family(build, parameters, dialect="jags")


def _bugs(build: Callable[..., dist.Distribution], **parameters: Domain) -> Family:
    return Family(build, parameters, dialect="bugs")


# A recurrence has the same precision at every step. A scale holds the node that it is of, so that
# node's id is not reused while the entry lasts.
_SCALES: WeakValueDictionary[int, Node] = WeakValueDictionary()


def _scale(precision: Any) -> Any:
    if type(precision) is not Traced or precision.shape or precision.node.is_constant:
        return 1 / np.sqrt(precision)
    if (node := _SCALES.get(id(precision.node))) is None:
        node = _SCALES[id(precision.node)] = as_node(1 / np.sqrt(precision))
    return Traced(node)


def _normalised(weights: Any) -> Any:
    return weights / weights.sum(-1, keepdims=True)


def _negative_binomial(p: Any, r: Any) -> dist.Distribution:
    # With r = 0 the mean is 0, and any dispersion gives the same single point.
    return dist.NegativeBinomial(r * (1 - p) / p, np.where(r == 0, 1.0, r))


def _multinomial(p: Any, n: Any) -> dist.Distribution:
    if isinstance(p, Traced) and (logits := logits_behind(p.node, is_normalised=False)):
        return dist.Multinomial(n, logits=Traced(logits))
    return dist.Multinomial(n, probs=_normalised(p))


def _weibull(v: Any, rate: Any) -> dist.Distribution:
    return dist.Weibull(v, np.exp(-np.log(rate) / v))


def _normal_mixture(mu: Any, tau: Any, weights: Any) -> dist.Distribution:
    return dist.Mixture(_normalised(weights), dist.Normal(mu, _scale(tau)))


_LOCATION_SCALE_SHAPE = {"mu": REAL, "sigma": POSITIVE, "eta": REAL}

FAMILIES: dict[str, Family] = {
    "dnorm": _family(lambda mu, tau: dist.Normal(mu, _scale(tau)), mu=REAL, tau=POSITIVE),
    "dlnorm": _family(lambda mu, tau: dist.LogNormal(mu, _scale(tau)), mu=REAL, tau=POSITIVE),
    "dt": _family(
        lambda mu, tau, k: dist.StudentT(k, mu, _scale(tau)), mu=REAL, tau=POSITIVE, k=POSITIVE
    ),
    "ddexp": _family(lambda mu, tau: dist.Laplace(mu, 1 / tau), mu=REAL, tau=POSITIVE),
    "dlogis": _family(lambda mu, tau: dist.Logistic(mu, 1 / tau), mu=REAL, tau=POSITIVE),
    "dexp": _family(dist.Exponential, rate=POSITIVE),
    "dgamma": _family(dist.Gamma, shape=POSITIVE, rate=POSITIVE),
    "dchisqr": _family(dist.ChiSquared, k=POSITIVE),
    "dbeta": _family(dist.Beta, a=POSITIVE, b=POSITIVE),
    "dunif": _family(dist.Uniform, lower=REAL, upper=REAL),
    "dweib": _family(_weibull, shape=POSITIVE, rate=POSITIVE),
    "dpar": _family(dist.Pareto, alpha=POSITIVE, c=POSITIVE),
    "dggamma": _family(continuous.GeneralizedGamma, r=POSITIVE, rate=POSITIVE, b=POSITIVE),
    "df": _jags(lambda n, m: continuous.F(n, m, 0.0, 1.0), n=POSITIVE, m=POSITIVE),
    "dnchisqr": _jags(continuous.NoncentralChiSquared, k=POSITIVE, delta=NOT_NEGATIVE),
    "dnt": _jags(
        lambda mu, tau, k: continuous.NoncentralT(k, mu, _scale(tau)),
        mu=REAL,
        tau=POSITIVE,
        k=POSITIVE,
    ),
    "dscaled.gamma": _jags(
        lambda s, df: continuous.F(df, 1.0, 0.0, 1 / s**2), s=POSITIVE, df=POSITIVE
    ),
    "dnormmix": _jags(_normal_mixture, mu=VECTOR, tau=POSITIVES, weights=WEIGHTS),
    "dgev": _bugs(continuous.GeneralizedExtremeValue, **_LOCATION_SCALE_SHAPE),
    "dgpar": _bugs(continuous.GeneralizedPareto, **_LOCATION_SCALE_SHAPE),
    "dflat": replace(_bugs(dist.Flat), is_proper=False, has_cdf=False),
    "dloglik": replace(
        _bugs(continuous.LogLikelihood, loglik=Domain(0, "a number", lambda x: x < np.inf)),
        has_cdf=False,
        must_be_observed=True,
    ),
    "dbern": _family(lambda p: dist.Bernoulli(probs=p), p=PROBABILITY),
    "dbin": _family(lambda p, n: dist.Binomial(n, probs=p), p=PROBABILITY, n=COUNT),
    "dpois": _family(lambda rate: dist.Poisson(rate=rate), rate=NOT_NEGATIVE),
    "dnegbin": _family(_negative_binomial, p=PROBABILITY, r=NOT_NEGATIVE),
    "dbetabin": _jags(lambda a, b, n: dist.BetaBinomial(n, a, b), a=POSITIVE, b=POSITIVE, n=COUNT),
    "dcat": _family(lambda p: discrete.Shifted(discrete.Weighted(probs=p)), p=WEIGHTS),
    "dgeom0": _bugs(dist.Geometric, p=PROBABILITY),
    "dgeom1": _bugs(lambda p: discrete.Shifted(dist.Geometric(p)), p=PROBABILITY),
    "dhyper": _family(discrete.hypergeometric, n1=COUNT, n2=COUNT, m1=COUNT, psi=POSITIVE),
    "dordered.logit": _jags(
        lambda mu, cuts: discrete.Shifted(dist.OrderedLogistic(mu, cuts)), mu=REAL, cuts=INCREASING
    ),
    "dordered.probit": _jags(discrete.ordered_probit, mu=REAL, cuts=INCREASING),
    "ddirich": Family(dist.Dirichlet, {"alpha": WEIGHTS}, 1, has_structural_zeros=True),
    "dmulti": Family(_multinomial, {"p": WEIGHTS, "n": COUNT}, 1),
    "dmnorm": Family(
        lambda mu, precision: dist.MultivariateNormal(mu, precision=precision),
        {"mu": VECTOR, "precision": MATRIX},
        1,
        split=multivariate.split_by_precision,
    ),
    "dmnorm.vcov": Family(
        lambda mu, covariance: dist.MultivariateNormal(mu, cov=covariance),
        {"mu": VECTOR, "covariance": MATRIX},
        1,
        "jags",
        split=multivariate.split_by_covariance,
    ),
    "dmt": Family(
        lambda mu, precision, k: dist.MultivariateStudentT(k, mu, precision=precision),
        {"mu": VECTOR, "precision": MATRIX, "k": POSITIVE},
        1,
        split=multivariate.split_by_precision,
    ),
    "dwish": Family(lambda R, k: dist.Wishart(k, inverse(R)), {"R": MATRIX, "k": POSITIVE}, 2),
    "dscaled.wishart": Family(
        multivariate.ScaledWishart, {"s": POSITIVES, "df": POSITIVE}, 2, "jags"
    ),
}
ALIASES = {
    "dbinom": "dbin",
    "dchisq": "dchisqr",
    "ddirch": "ddirich",
    "dgen.gamma": "dggamma",
    "dnbinom": "dnegbin",
    "dnchisq": "dnchisqr",
    "dweibull": "dweib",
}
_BUGS_F = _bugs(
    lambda n, m, mu, tau: continuous.F(n, m, mu, _scale(tau)),
    n=POSITIVE,
    m=POSITIVE,
    mu=REAL,
    tau=POSITIVE,
)
_BUGS_HYPERGEOMETRIC = _family(
    lambda n, m, total, psi: discrete.hypergeometric(n, total - n, m, psi),
    n=COUNT,
    m=COUNT,
    N=COUNT,
    psi=POSITIVE,
)

# Functions that JAGS allows after ~, and whether an observation of each is supported.
OBSERVABLE = {"dinterval": True, "dround": True, "dsum": False, "sum": False}

_SPATIAL = "the GeoBUGS distributions are not included; write the prior with lj.factor in Python"
REFUSED = {
    "dsample": "its values are sets of a fixed size, which none of the samplers can move between",
    "dmstate": "write it as dcat over a row of mexp(Q * t)",
    **dict.fromkeys(
        ("dpolygene", "dstable", "dtrap", "dtriang", "dweib3", "dzipf"),
        "the OpenBUGS manual gives no definition of it",
    ),
    **dict.fromkeys(("car.normal", "car.l1", "car.proper", "mv.car", "dpois.conv"), _SPATIAL),
    **dict.fromkeys(("spatial.exp", "spatial.disc", "spatial.pred", "spatial.unipred"), _SPATIAL),
}


def is_family(name: str) -> bool:
    return name in FAMILIES or name in ALIASES


def find_family(call: Call, reading: Reading) -> Family:
    name = ALIASES.get(call.name, call.name)
    if name in REFUSED:
        raise call.position.error(f"{name} is not supported: {REFUSED[name]}")
    if name not in FAMILIES:
        hint = did_you_mean(name, [*FAMILIES, *ALIASES, *OBSERVABLE])
        raise call.position.error(f"there is no distribution {name}{hint}")
    family = FAMILIES[name]
    if name == "df" and len(call.arguments) == len(_BUGS_F.parameters):
        family = _BUGS_F
    if name == "dhyper" and not reading.is_jags(
        call.position, "dhyper takes (n, m, N, psi) in BUGS but (n1, n2, m1, psi) in JAGS"
    ):
        family = _BUGS_HYPERGEOMETRIC
    reading.only_in(family.dialect)
    return family
