"""Time and peak memory on long recordings, each job in a process of its own. For Linux."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import demotools
from demotools import ActionSpec, BehaviorSpec, Ending, ObservationSpec
from demotools.format.records import RecordBuilder, mark_ending
from demotools.format.specs import brain_parameters

EPISODE_STEPS = 200
ACTIONS = ActionSpec(2, (3,))
MEASURING = """
import json, re, sys, time
import numpy as np
import demotools
from demotools import inspect, load, merge

def kilobytes(name):
    return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1])

path, before, began = sys.argv[1], kilobytes("VmRSS"), time.perf_counter()
{job}
print(json.dumps([time.perf_counter() - began, 1024 * (kilobytes("VmHWM") - before)]))
"""
FRAME_JOBS = {
    "inspect": "inspect(path)",
    "merge with itself": "merge([path, path], path + '.merged')",
    "sample 100 batches of 256": (
        "frames = load(path).observations[0]\n"
        "for _ in range(100): np.asarray(frames[np.random.randint(len(frames), size=256)])"
    ),
}


def write(path: Path, shape: tuple[int, ...], steps: int, noise: int = 2) -> int:
    """One episode, over and over. Frames are blocks of color with some noise, as games give."""
    rng, builder = (
        np.random.default_rng(0),
        RecordBuilder(BehaviorSpec((ObservationSpec(shape),), ACTIONS)),
    )

    def observe() -> list[Any]:
        if len(shape) == 1:
            return [rng.normal(size=shape).astype(np.float32)]
        blocks = rng.integers(250, size=(3, 7, 7)).repeat(12, axis=1).repeat(12, axis=2)
        return [(blocks + rng.integers(noise, size=shape)).astype(np.uint8)]

    actions = ACTIONS.random_action(EPISODE_STEPS, rng)
    episode = [builder.first(observe(), None)]
    episode += [
        builder.after(*action, 0.1, observe(), None)
        for action in zip(actions.continuous, actions.discrete, strict=True)
    ]
    mark_ending(episode[-1], Ending.TERMINATED)
    pairs: Iterator[Any] = (pair for _ in range(steps // EPISODE_STEPS) for pair in episode)
    demotools.write_demo(
        path, demotools.DemonstrationMetaProto(), brain_parameters("Large", ACTIONS), pairs
    )
    return path.stat().st_size


def measure(job: str, path: Path) -> tuple[float, int]:
    """Seconds, and the bytes by which the process grew at its peak."""
    return json.loads(
        subprocess.check_output([sys.executable, "-c", MEASURING.format(job=job), path])
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "large.demo")
        for values, steps in [(4, 100_000), (4, 1_000_000), (64, 100_000), (64, 1_000_000)]:
            size = write(path, (values,), steps)
            seconds, grown = min(measure("load(path).episodes", path) for _ in range(3))
            print(
                f"{steps:,} steps of {values} values, {size / 1e6:,.0f} MB: {steps / seconds:,.0f} "
                f"steps a second, in {grown / size:.2f} times the size"
            )
        size = write(path, (3, 84, 84), 100_000)
        for name, job in FRAME_JOBS.items():
            seconds, grown = measure(job, path)
            print(
                f"100,000 frames, {size / 1e6:,.0f} MB, {name}: {seconds:.1f} s, "
                f"{(grown - size) / 1e6:,.0f} MB beyond the file"
            )
        demotools.write_report(path, report := Path(scratch, "report.html"))
        print(f"100,000 frames, the report: {report.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
