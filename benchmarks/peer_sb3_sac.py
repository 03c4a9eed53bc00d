"""Stable-Baselines3's SAC, whose replay buffer starts with the recordings. It runs until stopped.

peer_sb3_sac.py DEMO ENV AGENTS SEED
"""

import sys
from typing import Any

import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import demotools

INTERVAL, EPISODES, STEPS_PER_UPDATE = 20_000, 32, 4
# SB3 asks for pictures by default. The lander's exhaust then piles up, and slows every step.
UNRENDERED = {"render_mode": None}


def add_recordings(buffer: Any, path: str, agents: int) -> None:
    """The buffer takes a row for each agent at a time, with actions in [-1, 1] as ours are."""
    demos = demotools.load(path)
    seen, rows = np.asarray(demos.observations[0]), demos.observation_rows
    ended = demos.steps_ending(demotools.Ending.TERMINATED)
    for steps in np.arange(demos.steps // agents * agents).reshape(-1, agents):
        actions = demos.actions.continuous[steps].clip(-1, 1)
        outcome: Any = demos.rewards[steps], ended[steps], [{}] * agents
        buffer.add(seen[rows[steps]], seen[rows[steps] + 1], actions, *outcome)


def main(path: str, env: str, agents: int, seed: int) -> None:
    torch.set_num_threads(1)
    agent = SAC(
        "MlpPolicy",
        make_vec_env(env, agents, seed, env_kwargs=UNRENDERED),
        gradient_steps=agents // STEPS_PER_UPDATE,
        policy_kwargs={"net_arch": [128, 128]},
        seed=seed,
    )
    add_recordings(agent.replay_buffer, path, agents)
    unseen = make_vec_env(env, agents, seed + agents, env_kwargs=UNRENDERED)
    while True:
        agent.learn(INTERVAL, reset_num_timesteps=False)
        mean = evaluate_policy(agent, unseen, EPISODES)[0]
        print(f"step {agent.num_timesteps}, evaluation: mean return {mean}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
