"""Reading speed beside ML-Agents, and `inspect` beside its bare imports."""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import demotools

PEER_SCRIPT = Path(__file__).with_name("peer_reading.py")
SMALL_FILE = Path(__file__).parents[1] / "demos" / "1DTestHybrid.demo"
FIRST_CALL = """
import sys, time, demotools, numpy
began = time.perf_counter()
_, buffer = demotools.demo_to_buffer(sys.argv[1], 1)
[numpy.asarray(column) for name, column in buffer.items() if name.startswith("obs_")]
print(time.perf_counter() - began)
"""


def seconds(job: Callable[[], Any]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def decode_all(path: Path) -> None:
    """The buffer, and the pixels of every frame."""
    _, buffer = demotools.demo_to_buffer(path, 1)
    for name, column in buffer.items():
        if name.startswith("obs_"):
            np.asarray(column)


def output_of(*command: Any) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--peer-python", required=True, type=Path, help="has mlagents 1.1.0")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    for path in args.files:
        decode_all(path)  # Imports are outside the timing on both sides.
        rounds = [
            (
                seconds(partial(decode_all, path)),
                float(output_of(args.peer_python, PEER_SCRIPT, "time", path)),
            )
            for _ in range(args.rounds)
        ]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        print(f"{path.name}: {ours:.4f} s beside {theirs:.2f} s: {theirs / ours:.1f} times as fast")
        first = statistics.median(
            float(output_of(sys.executable, "-c", FIRST_CALL, path)) for _ in range(args.rounds)
        )
        print(
            f"  as the first call of a process: {first:.4f} s: {theirs / first:.1f} times as fast"
        )

    inspect = partial(output_of, sys.executable, "-m", "demotools", "inspect", SMALL_FILE)
    imports = partial(output_of, sys.executable, "-c", "import numpy, click, google.protobuf")
    rounds = [(seconds(inspect), seconds(imports)) for _ in range(7 * args.rounds)]
    ours, bare = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"inspect: {ours:.3f} s beside {bare:.3f} s for the imports: {ours / bare:.2f} times as "
        "long"
    )


if __name__ == "__main__":
    main()
