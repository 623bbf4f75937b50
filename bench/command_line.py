"""The `logjoint` command from start to exit, on a multilevel regression, beside the `jags` command.

Each run is 4 chains of 1,000 + 1,000 iterations on one thread. JAGS is timed if it is installed.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.bugs.examples import multilevel_logistic
from bench.bugs.jags import r_dump
from bench.timing import best_seconds, duration, print_table

ROWS = (100, 10_000)
MOST_ROWS_FOR_JAGS = 1000


def commands(folder, rows):
    example = multilevel_logistic(rows)
    (folder / "model.bug").write_text(example.text)
    (folder / "data.R").write_text(r_dump(example.data))
    script = ["load glm", "model in model.bug", "data in data.R", "compile, nchains(4)"]
    script += ["initialize", "update 1000", *(f"monitor {name}" for name in example.monitors)]
    (folder / "script").write_text("\n".join([*script, "update 1000", "coda *", ""]))
    program, files = [sys.executable, "-m", "logjoint"], ["model.bug", "data.R"]
    run = [*program, "run", *files, "--seed=1", "--threads=1", "--monitor", *example.monitors]
    has_peer = shutil.which("jags") and rows <= MOST_ROWS_FOR_JAGS
    return {
        "Python and NumPy alone": [sys.executable, "-c", "import numpy"],
        "logjoint check": [*program, "check", *files],
        "logjoint run": run,
        "logjoint run --coda --out": [*run, "--coda=coda", "--out=fit.npz"],
        "jags, writing CODA files": ["jags", "script"] if has_peer else None,
    }


def measure(rows):
    with tempfile.TemporaryDirectory() as folder:

        def timed(command):
            options = {"cwd": folder, "stdout": subprocess.DEVNULL, "check": True}
            return duration(best_seconds(lambda: subprocess.run(command, **options)))

        return {name: each and timed(each) for name, each in commands(Path(folder), rows).items()}


if __name__ == "__main__":
    columns = [measure(rows) for rows in ROWS]
    print_table(
        "From start to exit",
        ["", *(f"{rows:,} rows" for rows in ROWS)],
        [[name, *(column[name] for column in columns)] for name in columns[0]],
    )
