"""ML-Agents' side of the reading benchmarks. It runs in ML-Agents' own Python 3.10.

peer_reading.py time FILE     prints the seconds that its demo_to_buffer takes
peer_reading.py dump FOLDER   saves what it reads from each FILE.demo as FILE.npz
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from mlagents.trainers.buffer import BufferKey
from mlagents.trainers.demo_loader import demo_to_buffer
from mlagents.trainers.trajectory import ObsUtil


def dump(path: Path) -> None:
    spec, buffer = demo_to_buffer(str(path), 1)
    keys = {
        f"obs_{index}": ObsUtil.get_name_at(index) for index in range(len(spec.observation_specs))
    }
    if spec.action_spec.continuous_size:
        keys["continuous"] = BufferKey.CONTINUOUS_ACTION
    if spec.action_spec.discrete_size:
        keys["discrete"] = BufferKey.DISCRETE_ACTION
    arrays: dict[str, Any] = {name: np.array(buffer[key]) for name, key in keys.items()}
    np.savez(path.with_suffix(".npz"), **arrays)


def main() -> None:
    job, path = sys.argv[1:]
    if job == "time":
        began = time.perf_counter()
        demo_to_buffer(path, 1)
        print(time.perf_counter() - began)
    else:
        for each in sorted(Path(path).glob("*.demo")):
            dump(each)


if __name__ == "__main__":
    main()
