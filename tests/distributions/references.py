"""Textbook formulas in mpmath, which has the digits to absorb what they cancel."""

import mpmath as mp


class OutOfReachError(Exception):
    """The reference would take too long at this point."""


def log_normal(z):
    return -z * z / 2 - mp.log(2 * mp.pi) / 2


def ndtr(z):
    if abs(z) < 1e6:
        return mp.ncdf(z)
    tail = mp.exp(log_normal(z)) / abs(z) * (1 - z**-2 + 3 * z**-4)
    return tail if z < 0 else 1 - tail


def expit(x):
    return 1 / (1 + mp.exp(-x))


def survival(hazard):
    """Both tails, from the cumulative hazard."""
    if hazard > 1e305:
        raise OutOfReachError
    return -mp.expm1(-hazard), mp.exp(-hazard)


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def log_gamma_density(x, a, rate):
    return a * mp.log(rate) + (a - 1) * mp.log(x) - rate * x - mp.loggamma(a)


def log_binomial(x, n, p, q):
    return x * mp.log(p) + (n - x) * mp.log(q) - log_beta(x + 1, n - x + 1) - mp.log(n + 1)


def log_beta_binomial(x, n, a, b):
    return log_binomial(x, n, 1, 1) + log_beta(x + a, n - x + b) - log_beta(a, b)


def _series(ratio_at):
    """1 + r(0) + r(0) r(1) + ...."""
    term = total = mp.mpf(1)
    for k in range(3000):
        term *= ratio_at(k)
        total += term
        if abs(term) < total * mp.eps:
            return total
    raise OutOfReachError


def gamma_tails(a, x):
    if x > 2 * a + mp.mp.dps * 3:
        # The asymptotic series, which is done long before its terms turn to grow.
        upper = mp.exp(log_gamma_density(x, a, 1)) * _series(lambda k: (a - 1 - k) / x)
        return 1 - upper, upper
    with mp.workdps(mp.mp.dps + int(min(max(x - a, 0), 2000) / 2)):
        lower = mp.exp(log_gamma_density(x, a + 1, 1)) * _series(lambda k: x / (a + 1 + k))
        if 1 - lower < mp.eps * 1e40:
            raise OutOfReachError
        return lower, 1 - lower


def beta_tails(a, b, p, q):
    def direct(a, b, p, q):
        front = mp.exp(a * mp.log(p) + b * mp.log(q) - log_beta(a, b)) / a
        return front * _series(lambda k: (a + b + k) * p / (a + 1 + k))

    if p > 0.5:
        return beta_tails(b, a, q, p)[::-1]
    lower = direct(a, b, p, q) if (a + b) * p < a + 150 else 1
    upper = 1 - lower
    if upper < mp.eps * 1e40:
        upper = direct(b, a, q, p)
        lower = 1 - upper
    return lower, upper


def student_tails(z, df):
    beyond = beta_tails(df / 2, mp.mpf(0.5), df / (df + z * z), z * z / (df + z * z))[0] / 2
    return (beyond, 1 - beyond) if z < 0 else (1 - beyond, beyond)


def integral(log_function, start, end, scale):
    """Of a function that may fall steeply from `start`, over about `scale`."""
    top = log_function(start)
    reach, points = scale, [start]
    while reach < abs(end - start) and log_function(points[-1]) > top - 90:
        points.append(start + mp.sign(end - start) * reach)
        reach *= 3
    if reach >= abs(end - start):
        points.append(end)
    if len(points) > 40:
        raise OutOfReachError

    def relative(t):
        with mp.workdps(90):
            return mp.exp(log_function(start + t * scale) - top)

    cuts = [(point - start) / scale for point in points]
    with mp.workdps(32):
        area = mp.quad(relative, cuts, method="gauss-legendre", maxdegree=4)
    return abs(area) * scale * mp.exp(top)


def skew_normal_tails(z, skew):
    if abs(z * skew) > 1e8 or abs(z) > 1e8:
        raise OutOfReachError
    # Not at 0, which many points are so close to that a difference would span both integrals.
    if z * (1 + abs(skew)) > 1e-3:
        return skew_normal_tails(-z, -skew)[::-1]

    def log_density(t):
        return log_normal(t) + mp.log(2 * ndtr(skew * t))

    steepness = (1 + abs(skew)) + abs(z) * (1 + max(skew, 0) ** 2)
    lower = integral(log_density, z, -mp.inf, 1 / steepness)
    return lower, 1 - lower


def von_mises_tails(x, loc, concentration):
    if concentration > 1e9:
        raise OutOfReachError

    def log_density(t):
        return concentration * mp.cos(t - loc)

    def area(start, end):
        turns = [loc + k * mp.pi for k in range(-6, 7) if start < loc + k * mp.pi < end]
        total = 0
        for ends in zip([start, *turns], [*turns, end], strict=True):
            low, high = sorted(ends, key=log_density)
            steepness = 1 + mp.sqrt(concentration) + concentration * abs(mp.sin(high - loc))
            total += integral(log_density, high, low, 1 / steepness)
        return total

    below, above = area(-mp.mpf(float(mp.pi)), x), area(x, mp.mpf(float(mp.pi)))
    return below / (below + above), above / (below + above)


def beta_binomial_tails(x, n, a, b):
    if n > 1000:
        raise OutOfReachError
    masses = [mp.exp(log_beta_binomial(0, n, a, b))]
    for k in range(int(n)):
        masses.append(masses[-1] * (n - k) * (k + a) / ((k + 1) * (n - k - 1 + b)))
    return mp.fsum(masses[: int(x) + 1]), mp.fsum(masses[int(x) + 1 :])
