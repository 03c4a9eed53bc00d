"""Feeds the readers damaged files under a memory cap: `python tests/fuzz.py SECONDS [SEED]`.

Anything but data or a DemotoolsError, and any case that takes long, stops it. For Linux.
"""

import faulthandler
import logging
import random
import resource
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from recordings import recordings
from support import REAL_DEMOS

import demotools

MEMORY_CAP = 2 * 2**30
SECONDS_PER_CASE = 20
EXTREMES = [b"\xff\xff\xff\xff\x07", b"\xff" * 9 + b"\x01", b"\x7f\xff\xff\xff", b"\0" * 8, b"\x80"]


def samples(folder):
    found = []

    @settings(max_examples=40, derandomize=True, deadline=None, database=None)
    @given(recordings())
    def add(write):
        path = write(folder / "sample.demo")
        found.append((".demo", path.read_bytes()))
        for suffix in (".csv", ".npz"):
            with suppress(demotools.DemotoolsError):
                demotools.convert(path, path.with_suffix(suffix), force=True)
                found.append((suffix, path.with_suffix(suffix).read_bytes()))

    add()
    return found + [
        (".demo", path.read_bytes()[:30_000]) for path in sorted(REAL_DEMOS.glob("*.demo"))
    ]


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(min(len(data), rng.choice([200, len(data)])) + 1)
        source = rng.randrange(len(data) + 1)
        new = rng.choice(
            [rng.randbytes(1), rng.randbytes(1), rng.choice(EXTREMES), data[source : source + 60]]
        )
        data[start : start + rng.choice([len(new), len(new), 0, 30])] = new
    return data


def exercise(path, output):
    def read_all():
        for column in demotools.load(path).observations:
            np.asarray(column)
        demotools.demo_to_buffer(path, 3)

    jobs = [lambda: demotools.convert(path, output, to="mlagents", force=True)]
    if path.suffix == ".demo":
        jobs += [
            read_all,
            lambda: demotools.load_demonstration(path),
            lambda: demotools.inspect(path),
            lambda: demotools.validate(path),
            lambda: demotools.repair(path, output, force=True),
            lambda: demotools.edit(path, output, trim_idle=True, force=True),
        ]
    for job in jobs:
        with suppress(demotools.DemotoolsError):
            job()


def main(seconds, seed=0):
    logging.disable(logging.WARNING)
    folder, rng = Path(tempfile.mkdtemp()), random.Random(seed)
    originals, deadline, cases = samples(folder), time.monotonic() + seconds, 0
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    print(f"A failing case stays in {folder}")
    while time.monotonic() < deadline:
        suffix, data = rng.choice(originals)
        (path := folder / f"case{suffix}").write_bytes(damaged(data, rng))
        faulthandler.dump_traceback_later(SECONDS_PER_CASE, exit=True)
        exercise(path, folder / "output.demo")
        cases += 1
    print(f"{cases:,} cases passed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
