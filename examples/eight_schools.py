"""The effect of coaching on test scores in eight schools.

The data are from Rubin (1981), "Estimation in parallel randomized experiments", Journal of
Educational Statistics 6(4): each school's estimated effect, and its standard error.
"""

import logjoint as lj

EFFECTS = [28, 8, -3, 7, -1, 1, 18, 12]
STANDARD_ERRORS = [15, 10, 16, 11, 9, 11, 10, 18]


@lj.model
def schools(y, se):
    mu = lj.sample("mu", lj.Normal(0, 5))
    tau = lj.sample("tau", lj.HalfCauchy(5))
    z = lj.sample("z", lj.Normal(0, 1), shape=len(y), dims="school")
    theta = lj.deterministic("theta", mu + tau * z, dims="school")
    lj.sample("y", lj.Normal(theta, se), obs=y, dims="school")


model = schools(EFFECTS, STANDARD_ERRORS).with_coords(school=list("ABCDEFGH"))

if __name__ == "__main__":
    fit = lj.mcmc(model, rng=1)
    print(fit.summary("mu", "tau", "theta"))
