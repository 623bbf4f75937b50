"""Writes draws in the CODA format: an index of names, and one file of values for each chain."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from logjoint import _core
from logjoint.bugs.source import FilePath
from logjoint.output import Chains
from logjoint.output.atomic import atomic_write
from logjoint.output.formats import as_vnchain


def write_files(fit: Any, folder: FilePath) -> None:
    chains, folder = Chains(as_vnchain(fit)), Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    iterations = np.array(chains.iterations)
    # No file takes its place until all are written, so that a failure leaves a matching set.
    with ExitStack() as files:
        index = files.enter_context(atomic_write(folder / "CODAindex.txt"))
        for number, name in enumerate(chains.names):
            first = number * chains.draws + 1
            index.write(f"{_label(name)}\t{first}\t{first + chains.draws - 1}\n".encode())
        for chain in range(chains.chains):
            file = files.enter_context(atomic_write(folder / f"CODAchain{chain + 1}.txt"))
            for name in chains.names:
                file.write(_core.numbered_lines(iterations, chains[name][chain]))
    # Chains left by an earlier run would be read with this run's index.
    extra = chains.chains + 1
    while (stale := folder / f"CODAchain{extra}.txt").is_file():
        stale.unlink()
        extra += 1


def _label(name: str) -> str:
    """One word for R's read.table, to which spaces, quotes and # are special."""
    return "_".join(name.replace(", ", ",").translate(str.maketrans("\"'#", "___")).split())
