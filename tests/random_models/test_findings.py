"""Small models, cut down from random ones, on which the compiler once went wrong."""

import pytest

from logjoint.graph.compile import ALL_PASSES
from random_models.compare import find_failure
from random_models.program import Program, Statement

FINDINGS = {
    "a scale for each column goes with its column's squares": """
v = lj.sample('v', lj.Normal(0, 1), shape=3)
lj.sample('y', lj.LogNormal(v, np.logaddexp(0, v)), obs=positive(885, (4, 3)))
""",
    "a scan of no steps has outputs of the step's form": """
v = lj.sample('v', lj.Normal(0, 1), shape=2)
_, (a, b) = lj.scan(lambda h, x: (h * x, (h, x)), v, np.zeros((0, 2)))
lj.factor('f', np.sum(a * b * np.ones((0, 2))))
""",
    "the adjoints of a state that is read by element do not multiply": """
p, s = lj.sample('p', lj.Normal(0, 1)), lj.sample('s', lj.Normal(0, 1), shape=2)
for _ in range(30):
    half = s + 0.05 * np.stack([p * s[1], -s[0]])
    s = 0.5 * (s + half) + 0.05 * np.stack([p * half[1], -half[0]])
lj.factor('f', s[0])
""",
    "a density that is spelt out late has a derivative before then": """
v = lj.sample('v', lj.Normal(0, 1))
for t in range(8):
    lj.sample(('y', t), lj.OrderedLogistic(v, [-1.0, 0.2, 1.5]), obs=t % 4)
""",
}


@pytest.mark.parametrize("name", FINDINGS)
def test_finding(name):
    assert find_failure(Program({}, (Statement(FINDINGS[name]),), {}), ALL_PASSES) is None


def test_a_scan_may_share_an_array_with_a_discrete_latent_that_it_does_not_read():
    code = """
rate, starts = lj.sample('rate', lj.Normal(0, 1)), lj.sample('starts', lj.Normal(0, 1), shape=4)
x, updates = coarse(433, (15, 4)), flags(432, (15, 4))
for j in range(4):
    h = starts[j]
    for t in range(15):
        if updates[t, j]:
            h = np.tanh(0.6 * h + 0.4 * np.tanh(rate) + starts[j] * x[t, j])
        lj.sample(('x', j, t), lj.Normal(h, 2), obs=x[t, j])
means = lj.sample('means', lj.Normal(0, 1), shape=2)
z = lj.sample('z', lj.Categorical(logits=means))
lj.sample('y', lj.Normal(means[z], 1 + 0.5 * z), obs=real(52, 1))
"""
    assert find_failure(Program({}, (Statement(code),), {"z": ((), 2)})) is None
