"""Trains with the real mlagents-learn on the stand-in player, and checks that runs carry over."""

import argparse
import logging
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
from peers import output_of, write_config
from player_speed import standin_player

import demotools
from demotools.envs.agent_env import DecisionSteps
from demotools.policy.io import load_policy_file
from demotools.policy.onnx.model import OnnxModel
from demotools.rollout.actors import OnnxActor
from demotools.rollout.policy_actor import PolicyActor

MEMORY = {"memory": {"memory_size": 8, "sequence_length": 8}}
CAMERAS = ("simple", "nature_cnn", "resnet", "match3", "fully_connected")
# The trainer, its network, the player's arguments, and the steps.
RUNS: dict[str, tuple[str, dict[str, Any], list[Any], int]] = {
    "ppo": ("ppo", {}, [], 12_000),
    "sac": ("sac", {}, [], 6000),
    "poca": ("poca", {}, [], 12_000),
    "lstm": ("ppo", MEMORY, [], 600),
    "goal": ("ppo", {}, ["--extras", "goal"], 600),
    "buffer": ("ppo", {}, ["--extras", "buffer"], 600),
    "sac_all": ("sac", MEMORY, ["--extras", "goal", "buffer", "--camera", "chw"], 300),
    **{
        name: ("ppo", {"vis_encode_type": name}, ["--camera", "chw", "--size", 36], 600)
        for name in CAMERAS
    },
}


def largest_gap(path: Path, model: Path, is_sac: bool) -> float:
    """Over the actions and memories of a few steps, beside ML-Agents' own export."""
    policy, rng = load_policy_file(path).policy, np.random.default_rng(0)
    actors = PolicyActor(policy, True), OnnxActor(OnnxModel.read(model, 0), True)
    gaps: list[Any] = []
    for _ in range(8):
        sensors = [rng.random((20, *shape), np.float32) for shape in policy.spec.observation_shapes]
        for rows in (rows for rows in sensors if rows.ndim == 3):
            rows[rng.random(rows.shape[:2]) < 0.5] = 0
        masks = np.ones((20, policy.spec.action_spec.mask_size), bool)
        asked = DecisionSteps(np.arange(20), sensors, np.zeros(20, np.float32), masks)
        ours, theirs = (actor.act(asked) for actor in actors)
        # Under SAC, that export's deterministic output lacks the tanh that training applies.
        gaps += [ours.continuous - (np.tanh(theirs.continuous) if is_sac else theirs.continuous)]
        gaps += [ours.discrete - theirs.discrete]
        gaps += [np.subtract(*(actor.states.get(asked.agent_ids) for actor in actors))]
    return max(float(np.abs(each).max(initial=0)) for each in gaps)


def check(name: str, peer: Path, port: int) -> None:
    trainer, network, arguments, steps = RUNS[name]
    own = {"batch_size": 64, "learning_rate": 3e-3, "learning_rate_schedule": "constant"}
    own |= (
        {"steps_per_update": 8, "init_entcoef": 0.02} if trainer == "sac" else {"buffer_size": 256}
    )
    settings = {
        "trainer_type": trainer,
        "hyperparameters": own,
        "network_settings": {"hidden_units": 16, "normalize": True} | network,
        "max_steps": steps,
    }
    config, player = write_config(settings, f"{name}.yaml", "Goal"), standin_player(*arguments)
    words = [config, "--env", player, "--run-id", name, "--base-port", port, "--seed", 0]
    output_of([peer.with_name("mlagents-learn"), *words])
    folder = Path("results", name)
    model, checkpoint = folder / "Goal.onnx", folder / "Goal/checkpoint.pt"
    gaps = (largest_gap(path, model, trainer == "sac") for path in (checkpoint, model))
    print("{}: off by {:.1g} from .pt, and {:.1g} from .onnx".format(name, *gaps), flush=True)
    if steps < 1000:
        return
    unity = {"base_port": port}
    before = demotools.evaluate(folder, player, 300, seed=0, unity=unity, stochastic=True)
    resumed = {"behaviors": {"Goal": settings | {"evaluation": {"interval": 1000}}}}
    run = demotools.train(resumed, player, name, resume=True, max_steps=steps + 6000, unity=unity)
    after = [round(each["mean_return"], 2) for each in run["behaviors"]["Goal"]["evaluations"]]
    print(f"{name}: return {before['mean_return']:.2f}, and on resuming {after}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RUNS))
    parser.add_argument("--peer-python", type=Path, required=True, help="with mlagents 1.1.0")
    parser.add_argument("--base-port", type=int, default=5105)
    parser.add_argument("--keep", help="a folder to leave the runs in")
    args = parser.parse_args()
    peer = args.peer_python.absolute()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder, chdir(args.keep or folder):
        for name in args.names:
            check(name, peer, args.base_port)


if __name__ == "__main__":
    main()
