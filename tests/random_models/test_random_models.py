"""A quick slice of the random models, at every SIMD level that this processor has."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import logjoint as lj
from logjoint.graph.compile import ALL_PASSES
from logjoint.graph.passes.rules import simplify
from random_models.compare import find_failure
from random_models.generate import FEATURES, generate
from random_models.shrink import shrink

LEVELS = ["baseline", "avx2", "avx512"]
PASSES = sorted(ALL_PASSES)


def assert_agrees(program, passes_off):
    failure = find_failure(program, passes_off)
    assert failure is None, f"{failure.check}: {failure.detail}\n{program.source()}"


@pytest.mark.parametrize("seed", range(40))
def test_random_model(seed):
    assert_agrees(generate(seed), [PASSES[seed % len(PASSES)]])


@pytest.mark.parametrize("feature", FEATURES)
def test_one_feature_with_each_pass_off(feature):
    assert_agrees(generate(2, {feature: 1}), PASSES)


@pytest.mark.parametrize("level", LEVELS[:-1])
def test_lower_simd_level(level):
    if lj.simd_level() not in LEVELS[LEVELS.index(level) + 1 :]:
        pytest.skip(f"{level} is not below this processor's level")
    done = subprocess.run(
        [sys.executable, "-m", "random_models", "--start", "40", "--count", "15", "--tries", "0"],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"LOGJOINT_SIMD": level},
        capture_output=True,
        text=True,
        check=False,
    )
    assert f"0 of 15 failed at {level}" in done.stdout.splitlines(), done.stdout + done.stderr


def test_a_wrong_rule_is_caught_and_shrunk(monkeypatch):
    monkeypatch.setitem(simplify.RULES, "log1p", [lambda node: node.args[0]])
    with_the_op = (p for p in map(generate, range(100)) if "np.log1p(" in p.source())
    program = next(filter(find_failure, with_the_op))
    small = shrink(program, lambda p: bool((f := find_failure(p)) and "passes" in f.check), 40)
    assert find_failure(small).check.startswith("all passes")
    assert len(small.source()) < len(program.source())
