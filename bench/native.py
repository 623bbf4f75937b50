"""Times a gradient's C entry point from a C loop, which is compiled on first use with `$CC`."""

import ctypes
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import logjoint as lj

from .timing import BUDGET, seconds_per_repeat

SOURCE = """
#include <stdint.h>
typedef int64_t nutpie_fn(uint64_t, const double*, double*, double*, void*);
typedef int plain_fn(void*, const double*, double*, double*);

int loop_nutpie(nutpie_fn* f, void* state, const double* x, double* grad, int64_t dim, int64_t n) {
  double value;
  while (n--) if (f(dim, x, grad, &value, state)) return 1;
  return 0;
}

int loop_plain(plain_fn* f, void* state, const double* x, double* grad, int64_t dim, int64_t n) {
  double value;
  while (n--) if (f(state, x, &value, grad)) return 1;
  return 0;
}
"""


@cache
def _loops() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch) / "loops.so"
        command = [os.environ.get("CC", "cc"), "-O2", "-shared", "-fPIC", "-xc", "-o", library, "-"]
        try:
            subprocess.run(command, input=SOURCE, text=True, check=True)
        except FileNotFoundError:
            raise SystemExit(f"timing from C needs a C compiler: {command[0]} not found") from None
        return ctypes.CDLL(str(library))


def loop_seconds(
    convention: str, function: int, state: int, x: np.ndarray, budget: float = BUDGET
) -> float:
    """Seconds per call of the C function at address `function`, at the point `x`."""
    loop = _loops()[f"loop_{convention}"]
    x, gradient = np.ascontiguousarray(x, dtype=float), np.empty(len(x))
    pointers = [ctypes.c_void_p(p) for p in (function, state, x.ctypes.data, gradient.ctypes.data)]

    def run(count: int) -> None:
        if loop(*pointers, ctypes.c_int64(len(x)), ctypes.c_int64(count)):
            raise RuntimeError("the gradient could not be evaluated at this point")

    return seconds_per_repeat(run, budget)


def gradient_seconds(
    density: lj.LogDensityFunction, x: np.ndarray, budget: float = BUDGET
) -> float:
    """Seconds per value and gradient, as a compiled sampler sees it."""
    entry = density.c_function()
    return loop_seconds("nutpie", entry.address, entry.user_data, x, budget)
