"""Runs under the Python that has `imitation`: its GAIL, with a curve and a final evaluation.

Usage: peer_imitation.py ENV TRANSITIONS.npz STEPS SEED. Prints one JSON object.
"""

import json
import sys
import time
from importlib.resources import files
from typing import Any

import numpy as np
import torch
from imitation.algorithms.adversarial.gail import GAIL
from imitation.data.types import Transitions
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicRewardNet, NormalizedRewardNet
from imitation.util import logger, networks, util
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

AGENTS, ROLLOUT = 16, 4096


def settings_for(env: str) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Of PPO, its policy and GAIL: the library's own tuned ones where it ships any."""
    if env.startswith("Hopper"):
        path = "scripts/config/tuned_hps/gail_seals_hopper_best_hp_eval.json"
        tuned = json.loads((files("imitation") / path).read_text())
        policy = {"net_arch": [64, 64], "activation_fn": torch.nn.ReLU}
        return tuned["rl"]["rl_kwargs"], policy, tuned["algorithm_kwargs"]
    return (
        {"batch_size": 256, "n_epochs": 3, "learning_rate": 1e-3, "ent_coef": 0.005},
        {"net_arch": [128, 128], "activation_fn": torch.nn.SiLU},
        {"demo_batch_size": 256, "n_disc_updates_per_round": 48},
    )


def main(env: str, transitions_file: str, steps: int, seed: int) -> None:
    torch.set_num_threads(1)
    training, testing = (
        util.make_vec_env(env, rng=np.random.default_rng(own), n_envs=AGENTS)
        for own in (seed, seed + 10_000)
    )
    of_ppo, of_policy, of_gail = settings_for(env)
    of_policy["features_extractor_class"] = NormalizeFeaturesExtractor
    agent = PPO(
        "MlpPolicy",
        training,
        n_steps=ROLLOUT // AGENTS,
        seed=seed,
        policy_kwargs=of_policy,
        **of_ppo,
    )
    spaces = training.observation_space, training.action_space
    judge = BasicRewardNet(*spaces, normalize_input_layer=networks.RunningNorm)
    columns = dict(np.load(transitions_file))
    of_gail["demo_batch_size"] = min(of_gail["demo_batch_size"], len(columns["obs"]))
    trainer = GAIL(
        demonstrations=Transitions(**columns, infos=np.full(len(columns["obs"]), {})),
        venv=training,
        gen_algo=agent,
        reward_net=NormalizedRewardNet(judge, networks.RunningNorm),
        allow_variable_horizon=True,
        custom_logger=logger.configure("imitation", []),
        **of_gail,
    )
    curve, began = [], time.perf_counter()

    def note(_: int) -> None:
        if returns := [episode["r"] for episode in agent.ep_info_buffer or ()][-20:]:
            curve.append([agent.num_timesteps, time.perf_counter() - began, np.mean(returns)])

    trainer.train(steps, note)
    mean_return, _ = evaluate_policy(agent, testing, 3 * AGENTS)
    print(json.dumps({"return": mean_return, "curve": curve}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
