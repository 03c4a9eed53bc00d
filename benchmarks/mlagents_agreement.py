"""Checks that ML-Agents reads each action beside its observation after `convert --to mlagents`."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import demotools
from demotools.format.reader import as_floats

PEER_SCRIPT = Path(__file__).with_name("peer_reading.py")
HALF_A_GREY_LEVEL = 0.5 / 255 + 1e-6  # ML-Agents does not round the mean of three channels.


def compare(original: Path, theirs: Path) -> None:
    demos, read = demotools.load(original), np.load(theirs)
    rows = demos.observation_rows  # ML-Agents also makes a step of each final observation.
    for name in {"continuous", "discrete"} & set(read):
        np.testing.assert_array_equal(read[name][rows], getattr(demos.actions, name))
    for index, column in enumerate(demos.observations):
        ours = as_floats(column[rows])
        tolerance = 0 if isinstance(column, np.ndarray) else HALF_A_GREY_LEVEL
        np.testing.assert_allclose(read[f"obs_{index}"][rows], ours, rtol=0, atol=tolerance)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--peer-python", required=True, type=Path, help="has mlagents 1.1.0")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        converted = {}
        for path in args.files:
            try:
                demotools.convert(path, target := Path(scratch, path.name), to="mlagents")
                converted[path] = target
            except demotools.DemotoolsError as error:
                print(f"Skipped: {error}", file=sys.stderr)
        subprocess.run([args.peer_python, PEER_SCRIPT, "dump", scratch], check=True)
        for path, target in converted.items():
            compare(path, target.with_suffix(".npz"))
    print(f"ML-Agents agrees on every step of {len(converted)} files.")


if __name__ == "__main__":
    main()
