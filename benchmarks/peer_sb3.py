"""Stable-Baselines3's PPO, with the sizes of one of our configs. Prints "steps_per_second".

peer_sb3.py CONFIG ENV AGENTS SEED THREADS
"""

import json
import sys
import time
from pathlib import Path

import torch
import yaml
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env


def main(config: str, env: str, agents: int, seed: int, threads: int) -> None:
    torch.set_num_threads(threads)
    (settings,) = yaml.safe_load(Path(config).read_text())["behaviors"].values()
    own, network = settings["hyperparameters"], settings["network_settings"]
    agent = PPO(
        "MlpPolicy",
        make_vec_env(env, agents, seed),
        learning_rate=own["learning_rate"],
        n_steps=own["buffer_size"] // agents,
        batch_size=own["batch_size"],
        n_epochs=own["num_epoch"],
        ent_coef=0.005,  # ML-Agents' default `beta`.
        policy_kwargs={
            "net_arch": [network["hidden_units"]] * network["num_layers"],
            "activation_fn": torch.nn.SiLU,
        },
        seed=seed,
    )
    began = time.perf_counter()
    agent.learn(settings["max_steps"])
    print(json.dumps({"steps_per_second": agent.num_timesteps / (time.perf_counter() - began)}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
