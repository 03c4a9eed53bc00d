"""Selects from and converts a camera recording that is far larger than a memory cap. For Linux."""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from large_files import EPISODE_STEPS, write

FRAME, NOISE = (3, 84, 84), 256  # As hard to compress as a real camera's frames, or harder.
JOBS = [
    "select large.demo --drop 0 -o selected.demo",
    "convert large.demo out.zarr",
    "convert large.demo out.hdf5",
    "convert large.demo out.npz",
    "convert large.demo out-v0",
    "convert large.demo out --to lerobot",
]


def capped(job: str, cap: int) -> str:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))

    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "demotools", *job.split()], preexec_fn=limit)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    return f"{job}: status {status}, {seconds:.0f} s, at most {usage.ru_maxrss / 1e3:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=8)
    parser.add_argument("--cap", type=float, default=1, help="in gigabytes")
    parser.add_argument("--jobs", default="", help="only those with this regular expression")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        episodes = (
            int(args.gigabytes * 1e9 / write(Path("one.demo"), FRAME, EPISODE_STEPS, NOISE)) + 2
        )
        size = write(Path("large.demo"), FRAME, episodes * EPISODE_STEPS, NOISE)
        print(f"{episodes * EPISODE_STEPS:,} frames, {size / 1e9:.2f} GB", flush=True)
        for job in filter(re.compile(args.jobs).search, JOBS):
            print(capped(job, int(args.cap * 1e9)), flush=True)
            for output in {*Path().iterdir()} - {Path("large.demo")}:
                shutil.rmtree(output) if output.is_dir() else output.unlink()


if __name__ == "__main__":
    main()
