"""Fetches the public data of the benchmarks with git, and repacks it as plain arrays.

docs/benchmarks.md has the credits. The landers have no licence: measure on them, and do not pass
them on.
"""

import argparse
import io
import pickle
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import zarr
from cases import DATA
from push_t import as_vector

Episode = tuple[Any, Any, Any]  # Observations, actions and rewards.

LANDER = "sjauhri/Interactive-Learning-in-State-space"
SKILLED = [
    ("d4d1332", "Human_Trials_old/Snehal/TeleOp_Actions/lunarlander/LunarLander-v2.pkl"),
    (
        "d4d1332",
        "Human_Trials_old/Snehal/TeleOp_Actions/lunarlandercont/LunarLanderContinuous-v2.pkl",
    ),
]
STUDY = [
    (
        "140121f",
        f"Human_Trials/{person}/TeleOp_Actions/lunarlandercont/LunarLanderContinuous-v2.pkl",
    )
    for person in ("P2", "P5", "P6", "P8")
]
DOOR = "aravindr93/hand_dapg", "9a1de23", "dapg/demonstrations/door-v0_demos.pickle"
PUSH_T = (
    "humanoid-collective/diffusion_policy_soup",
    "091389f",
    "data/pusht/pusht_cchi_v7_replay.zarr",
)
EXPERTS = "berkeleydeeprlcourse/homework_fall2023", "f401a13", "hw1/cs285/policies/experts"
_RESET_LEAP, _AT_REST, _MAX_INPUTS = 0.2, 1e-3, 27


class ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_array = module.split(".")[0] == "numpy" and name in (
            "_reconstruct",
            "scalar",
            "ndarray",
            "dtype",
        )
        if not is_array and (module, name) != ("_codecs", "encode"):
            raise pickle.UnpicklingError(f"{module}.{name} is no part of an array")
        return super().find_class(module, name)


def unpickled(path: Path) -> Any:
    return ArraysOnly(io.BytesIO(path.read_bytes()), encoding="latin1").load()


def fetched(scratch: Path, repository: str, commit: str, path: str) -> Path:
    clone = scratch / repository
    if not clone.exists():
        url = f"https://github.com/{repository}"
        subprocess.run(
            ["git", "clone", "-q", "--filter=blob:none", "--no-checkout", url, clone], check=True
        )
    subprocess.run(["git", "-C", clone, "checkout", "-q", commit, "--", path], check=True)
    return clone / path


def skilled_episodes(path: Path) -> list[Episode]:
    """Here each episode has its final observation too. The same four keys played both tasks."""
    saved = unpickled(path)
    seen, given = np.array(saved["observations"]), np.array(saved["actions"])
    keys = given.argmax(axis=1)
    if given.shape[1] == 2:
        keys = np.select([given[:, 0] > 0, given[:, 1] < 0, given[:, 1] > 0], [2, 1, 3])
    starts = lander_starts(seen)
    parts = np.split(seen, starts)[:-1], np.split(keys, starts - np.arange(1, len(starts) + 1))
    return [
        (own[:-1], pressed, lander_rewards(own, np.array([0, 0.03, 0.3, 0.03])[pressed]))
        for own, pressed in zip(*parts, strict=False)
    ]


def study_episodes(path: Path) -> list[Episode]:
    saved = unpickled(path)
    columns = [np.array(saved[key]) for key in ("observations", "actions")]
    episodes, starts = [], lander_starts(columns[0])
    for seen, actions in zip(*(np.split(each, starts) for each in columns), strict=True):
        main, side = actions[:, 0].clip(-1, 1), np.abs(actions[:, 1]).clip(0, 1)
        fuel = 0.3 * (main > 0) * (main + 1) / 2 + 0.03 * (side > 0.5) * side
        episodes.append((seen, actions, lander_rewards(np.vstack([seen, seen[-1:]]), fuel)))
    return episodes


def lander_starts(seen: Any) -> Any:
    return np.flatnonzero(np.abs(np.diff(seen[:, :2], axis=0)).max(axis=1) > _RESET_LEAP) + 1


def lander_rewards(states: Any, fuel: Any) -> Any:
    """The files hold none, so they follow from Lunar Lander's rules."""
    distance, speed = np.hypot(*states.T[:2]), np.hypot(*states.T[2:4])
    potential = 10 * states[:, 6:].sum(axis=1) - 100 * (distance + speed + np.abs(states[:, 4]))
    rewards = np.diff(potential) - fuel
    rewards[-1] = 100 if speed[-1] < _AT_REST else -100
    return rewards


def push_t_episodes(path: Path) -> list[Episode]:
    """The simulator gives each saved state's corners and coverage."""
    store: Any = zarr.open_group(path, mode="r")
    env = gym.make("gym_pusht:gym_pusht/PushT-v0", obs_type="environment_state_agent_pos")
    env.reset(seed=0)
    task: Any = env.unwrapped
    seen, coverage = [], []
    for x, y, block_x, block_y, angle in store["data/state"][...].tolist():
        task.agent.position, task.block.angle = (x, y), angle
        task.block.position = block_x, block_y
        seen.append(as_vector(task.get_obs()))
        coverage.append(min(task._get_coverage() / task.success_threshold, 1))
    columns = np.array(seen), store["data/action"][...], np.array(coverage)
    parts = zip(*(np.split(each, store["meta/episode_ends"][:-1]) for each in columns), strict=True)
    return [
        (own, actions, np.diff(np.maximum.accumulate([*covered[1:], covered[-1]]), prepend=0))
        for own, actions, covered in parts
    ]


def expert_weights(path: Path) -> dict[str, Any]:
    policy = unpickled(path)["GaussianPolicy"]
    moments, hidden = policy["obsnorm"]["Standardizer"], policy["hidden"]["FeedforwardNet"]
    mean = moments["mean_1_D"]
    weights = {"mean": mean[0], "std": np.sqrt((moments["meansq_1_D"] - mean**2).clip(0))[0] + 1e-6}
    for index, layer in enumerate([hidden["layer_0"], hidden["layer_2"], policy["out"]]):
        weights |= {
            f"w{index}": layer["AffineLayer"]["W"],
            f"b{index}": layer["AffineLayer"]["b"][0],
        }
    # Ant's contact forces follow its first values. We run it without them, as if they were 0.
    weights["b0"] = (
        weights["b0"]
        - (weights["mean"] / weights["std"])[_MAX_INPUTS:] @ weights["w0"][_MAX_INPUTS:]
    )
    weights |= {name: weights[name][:_MAX_INPUTS] for name in ("mean", "std", "w0")}
    return {name: values.astype(np.float32) for name, values in weights.items()}


def save(path: Path, episodes: list[Episode]) -> None:
    seen, actions, rewards = map(np.concatenate, zip(*episodes, strict=True))
    np.savez_compressed(
        path,
        observations=seen.astype(np.float32),
        actions=actions.astype(np.float32 if actions.ndim == 2 else np.int64),
        rewards=rewards.astype(np.float32),
        episode_ends=np.cumsum([len(each[0]) for each in episodes]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="a new folder")
    data = parser.parse_args().data
    data.parent.mkdir(parents=True, exist_ok=True)
    if data.exists():
        raise SystemExit(f"{data} already exists. Remove it, or choose another with --data.")
    with tempfile.TemporaryDirectory(dir=data.parent) as folder:
        scratch = Path(folder)
        (human := scratch / "data/human").mkdir(parents=True)
        (experts := scratch / "data/experts").mkdir()
        for name, read, files in (
            ("skilled", skilled_episodes, SKILLED),
            ("study", study_episodes, STUDY),
        ):
            sessions = [read(fetched(scratch, LANDER, *each)) for each in files]
            save(human / f"lander_{name}", [episode for session in sessions for episode in session])
        door = unpickled(fetched(scratch, *DOOR))
        save(human / "adroit_door", [(e["observations"], e["actions"], e["rewards"]) for e in door])
        save(human / "pusht", push_t_episodes(fetched(scratch, *PUSH_T)))
        policies = fetched(scratch, *EXPERTS)
        for task in ("Ant", "HalfCheetah", "Hopper", "Walker2d"):
            np.savez(experts / task, **expert_weights(policies / f"{task}.pkl"))
        (scratch / "data").rename(data)


if __name__ == "__main__":
    main()
