"""Runs in a peer's Python: writes a dataset with that library, or reads one back, as plain arrays.

peer_datasets.py lerobot|imitation write|read DATASET ARRAYS.npz
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, Any]
STATE, CAMERA = "observation.state", "observation.images.top"


def lerobot_write(folder: Path, arrays: Arrays) -> None:
    from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset

    columns = {STATE: "obs", CAMERA: "frames", "action": "actions", "next.reward": "rewards"}
    arrays = arrays | {"rewards": arrays["rewards"][:, None]}
    features = {
        key: {"dtype": "float32", "shape": arrays[name].shape[1:], "names": None}
        for key, name in columns.items()
    }
    features[CAMERA] |= {"dtype": "video", "names": ["height", "width", "channels"]}
    dataset = LeRobotDataset.create("test/theirs", 10, features, folder, video_backend="pyav")
    for row in range(len(arrays["actions"])):
        frame = {key: arrays[name][row] for key, name in columns.items()}
        if CODEBASE_VERSION.startswith("v2"):
            dataset.add_frame(frame, task="push")
        else:
            dataset.add_frame(frame | {"task": "push"})
        if row + 1 in arrays["episode_ends"]:
            dataset.save_episode()
    if hasattr(dataset, "finalize"):
        dataset.finalize()


def lerobot_read(folder: Path) -> Arrays:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    dataset = LeRobotDataset("test/any", folder, video_backend="pyav")
    rows = [dataset[index] for index in range(len(dataset))]

    def column(key: str) -> Any:
        return np.stack([row[key].numpy() for row in rows])

    return {
        "obs": column(STATE),
        "frames": (255 * column(CAMERA)).round().astype(np.uint8).transpose(0, 2, 3, 1),
        "actions": column("action"),
        "rewards": column("next.reward").ravel(),
        "episode_ends": np.cumsum(np.bincount(column("episode_index").ravel())),
    }


def imitation_write(folder: Path, arrays: Arrays) -> None:
    from imitation.data import serialize, types

    parts = (
        np.split(arrays[name], arrays["episode_ends"][:-1])
        for name in ("obs", "actions", "rewards")
    )
    episodes = [
        types.TrajectoryWithRew(np.vstack([seen, seen[-1:]]), actions, None, True, rewards)
        for seen, actions, rewards in zip(*parts, strict=True)
    ]
    serialize.save(folder, episodes)


def imitation_read(path: Path) -> Arrays:
    from imitation.data import serialize

    episodes = list(serialize.load_with_rewards(path))
    return {
        "obs": np.concatenate([episode.obs[:-1] for episode in episodes]),
        "actions": np.concatenate([episode.acts for episode in episodes]),
        "rewards": np.concatenate([episode.rews for episode in episodes]),
        "episode_ends": np.cumsum([len(episode) for episode in episodes]),
    }


def main(library: str, job: str, dataset: str, arrays: str) -> None:
    function = globals()[f"{library}_{job}"]
    if job == "write":
        function(Path(dataset), dict(np.load(arrays)))
    else:
        np.savez(arrays, **function(Path(dataset)))


if __name__ == "__main__":
    main(*sys.argv[1:])
