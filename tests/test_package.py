import subprocess
import sys

import pytest

import logjoint as lj


def test_importing_loads_no_heavy_library():
    script = "import sys, logjoint; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "numpy" in loaded.split()
    assert not {"scipy", "pandas", "lark", "rich", "xarray", "arviz"} & set(loaded.split())


SET_UP = """
import sys, numpy as np, logjoint as lj

@lj.model
def mixed(group, y):
    effect = lj.sample("effect", lj.Normal(0, 1), shape=3)
    lj.sample("y", lj.Poisson(log_rate=effect[group]), obs=y)
    level = 0.0
    for t in range(40):
        level = lj.sample(("level", t), lj.Normal(0.5 * level, 1))
    z = lj.sample("z", lj.Bernoulli(probs=0.3), shape=4)
    lj.sample("w", lj.Normal(z * level, 1), obs=np.ones(4))

before = set(sys.modules)
f = lj.LogDensityFunction(mixed(np.arange(5000) % 3, np.arange(5000) % 7))
f.value_and_grad(np.zeros(f.dimension))
print(*set(sys.modules) - before, *{"numpy.ma", "numpy.random"} & before)
"""


def test_a_density_waits_for_no_part_of_numpy_that_it_does_not_use():
    done = subprocess.run([sys.executable, "-c", SET_UP], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not {"numpy.ma", "numpy.random"} & set(done.stdout.split())


def test_names_that_load_on_first_use_are_listed_like_the_rest():
    names = {}
    exec("from logjoint import *", names)
    assert {"mcmc", "VNChain", "Mask", "Normal"} <= set(dir(lj)) & set(names)
    with pytest.raises(AttributeError, match="no_such_name"):
        _ = lj.no_such_name
