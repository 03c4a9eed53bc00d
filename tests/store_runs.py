"""Adds small runs in the current checkpoint version to stored/. Run it once for each version."""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from support import ROOT, config

import demotools
from demotools.policy.archive import CHECKPOINT_FORMAT, VERSIONS

VERSION = VERSIONS[CHECKPOINT_FORMAT]
STORED = ROOT / "tests" / "stored"
STEPS = 64
KEPT = ["configuration.yaml", "Task/checkpoint.pt"]

TINY = {"hidden_units": 8, "normalize": True}
TINY_LSTM = TINY | {"memory": {"memory_size": 8, "sequence_length": 8}}
DEMO = {"demo_path": "expert.demo"}
GAIL = DEMO | {"use_actions": True, "network_settings": TINY}
CLONING = DEMO | {"pretrain_updates": 5}
ROLLOUT = {"batch_size": 16, "buffer_size": 32}
REPLAY = {"batch_size": 16, "buffer_init_steps": 16, "save_replay_buffer": True}
RUNS = {
    "ppo": (
        "Goal1DHybrid-v0",
        {
            "hyperparameters": ROLLOUT,
            "behavioral_cloning": CLONING,
            "reward_signals": {
                "gail": GAIL | {"use_vail": True},
                "curiosity": {"network_settings": TINY},
                "rnd": {"network_settings": TINY},
            },
        },
    ),
    "sac": (
        "Goal1DHybrid-v0",
        {
            "hyperparameters": REPLAY,
            "behavioral_cloning": CLONING,
            "reward_signals": {"extrinsic": {}, "gail": GAIL},
        },
    ),
    "ppo_memory": (
        "Goal1DMemory-v0",
        {
            "hyperparameters": ROLLOUT,
            "network_settings": TINY_LSTM,
        },
    ),
    "ppo_self_play": (
        "Goal1DHybrid-v0",
        {"hyperparameters": ROLLOUT, "self_play": {"save_steps": 16, "window": 2}},
    ),
    "ppo_from_sac": (
        "Goal1DHybrid-v0",
        {"hyperparameters": ROLLOUT | {"shared_critic": True, "buffer_size": 16}},
    ),
    "sac_memory": ("Goal1DMemory-v0", {"hyperparameters": REPLAY, "network_settings": TINY_LSTM}),
    "bc_interrupted": ("Goal1DHybrid-v0", {"behavioral_cloning": DEMO, "checkpoint_interval": 32}),
    "bc_keys": (
        "Goal1DHybrid-v0",
        {
            "behavioral_cloning": DEMO,
            "policy": {"history": 1, "action_head": {"type": "keys", "levels": [[-0.9, 0.9]]}},
        },
    ),
    "bc_chunks": (
        "Goal1DHybrid-v0",
        {
            "behavioral_cloning": DEMO,
            "policy": {
                "history": 2,
                "encoder": {"type": "default", "residual": True, "skip_connection": True},
                "action_head": {
                    "type": "chunks",
                    "horizon": 4,
                    "n_action_steps": 2,
                    "linear_inputs": 9,
                },
            },
        },
    ),
    "residual": (
        "Goal1DContinuous-v0",
        {
            "hyperparameters": {"batch_size": 16, "buffer_init_steps": 16, "update_interval": 16},
            "policy": {"action_head": {"type": "chunks", "horizon": 4, "n_action_steps": 2}},
            "behavioral_cloning": CLONING,
            "demo_replay": DEMO,
        },
    ),
    "sac_residual": (
        "Goal1DHybrid-v0",
        {"hyperparameters": REPLAY, "policy": {"residual": {}}, "behavioral_cloning": CLONING},
    ),
    "bc_camera": ("Goal1DCamera-v0", {"behavioral_cloning": DEMO}),
    "bc_mixture": (
        "Goal1DHybrid-v0",
        {"behavioral_cloning": DEMO, "hyperparameters": {"mixture": 2}},
    ),
}


def play(run, env, path):
    demotools.record(env, path, run, episodes=2, seed=0)


def store(name, env, settings):
    folder = STORED / str(VERSION) / name
    (folder / "Task").mkdir(parents=True)  # Fails rather than replace what a release wrote.
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        demotools.record(env, "expert.demo", "expert", 2, seed=0)
        shutil.copy("expert.demo", folder)
        trainer, common = name.split("_")[0], {"max_steps": STEPS, "network_settings": TINY}
        start = shutil.copytree(folder.with_name("sac"), "sac") if name == "ppo_from_sac" else None
        demotools.train(
            config(trainer, **common | settings), env, name, seed=0, initialize_from=start
        )
        if name == "bc_interrupted":
            shutil.copy(f"results/{name}/Task/checkpoint-32.pt", f"results/{name}/{KEPT[1]}")
        for file in KEPT:
            shutil.copy(Path("results", name, file), folder / file)
        if name in ("bc_mixture", "bc_chunks"):
            shutil.copy(f"results/{name}/Task/policy.pt", folder / "Task")
    play(folder, env, folder / "played.demo")


if __name__ == "__main__":
    for name, (env, settings) in RUNS.items():
        store(name, env, settings)
