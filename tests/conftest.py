import signal

import numpy as np
import pytest

from logjoint.graph import compile as compiler


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A shell starts its background jobs with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def fallbacks(monkeypatch):
    """Gains an entry whenever a density finds that its fast program is not enough."""
    made, original = [], compiler.density_program

    def recorded(*arguments, careful, **options):
        made.extend([arguments] * careful)
        return original(*arguments, careful=careful, **options)

    monkeypatch.setattr(compiler, "density_program", recorded)
    return made


@pytest.fixture(autouse=True)
def same_draws_in_any_order(request):
    """A test that draws from its module's generator does not depend on those that ran before."""
    if isinstance(rng := getattr(request.module, "RNG", None), np.random.Generator):
        rng.bit_generator.state = np.random.default_rng(2).bit_generator.state
