"""Repeats the calls that `record.py` wrote, and compares the results: python replay.py FILE..."""

import pickle
import random
import sys
from collections import Counter

import numpy as np

from logjoint import _core


def subject_of(entry):
    name = entry["name"]
    if "fast" not in entry:
        return getattr(_core, name)(*entry["made_with"]) if entry["made_with"] else _core
    rest = [None] if name == "Density" else []
    fast = pickle.loads(entry["fast"])
    return getattr(_core, name)(
        fast, lambda: pickle.loads(entry["careful"]), entry["as_machine_code"], 0, *rest
    )


def result_of(subject, method, arguments, expected):
    if method != "run":
        return getattr(subject, method)(*arguments)
    outputs = [np.full_like(array, 12345.0) for array in expected]
    subject.run(arguments[0], outputs, arguments[1], None)
    return outputs


def differences(got, expected):
    """The pairs that differ by more than another order of summation explains."""
    if isinstance(expected, dict):
        got, expected = list(got.values()), list(expected.values())
    if isinstance(expected, list | tuple):
        return [pair for a, b in zip(got, expected, strict=True) for pair in differences(a, b)]
    got, expected = np.ravel(got), np.ravel(expected)
    if got.tobytes() == expected.tobytes():
        return []
    wrong = ~np.isclose(got, expected, rtol=1e-10, atol=1e-12, equal_nan=True)
    return list(zip(got[wrong].tolist(), expected[wrong].tolist(), strict=True))


def replay(entries):
    counts = Counter()
    for number, entry in enumerate(entries, 1):
        subject = subject_of(entry)
        counts[entry["name"]] += 1
        counts["as machine code"] += getattr(subject, "has_machine_code", False)
        for method, arguments, expected in map(pickle.loads, entry["calls"]):
            try:
                wrong = differences(result_of(subject, method, arguments, expected), expected)
            except KeyError:
                wrong = ["only here was the careful program needed"]
            if wrong:
                counts["wrong"] += 1
                where = f"{number}: {entry['test']}: {entry['name']}.{method}"
                print(f"{where}: {len(wrong)} such as {wrong[:3]}")
        if number % 250 == 0 or number == len(entries):
            print(f"{_core.simd_level()}: {number} of {len(entries)}: {dict(counts)}", flush=True)
    return counts["wrong"]


if __name__ == "__main__":
    everything = []
    for path in sys.argv[1:]:
        with open(path, "rb") as file:
            everything += pickle.load(file)
    # A run that is stopped early has then seen some of each kind.
    random.Random(0).shuffle(everything)
    sys.exit(replay(everything) > 0)
