"""The config of `train --demos`: clone the recordings, then fine-tune through a residual actor."""

import logging
from typing import Any, Literal

from demotools.config.trainers import ResidualSettings
from demotools.config.values import DemoPath
from demotools.errors import DemotoolsError
from demotools.rl.demonstrations import DemoDataset

logger = logging.getLogger(__name__)

Reward = Literal["task", "gail"]

_MAX_STEPS, _EVALUATION_EPISODES = 300_000, 32


def _gail_on_ppo(source: dict[str, Any], prefers_better_episodes: bool) -> dict[str, Any]:
    """A discriminator's reward holds only for the policy that it saw, so it needs on-policy RL."""
    gail = {
        "use_actions": True,
        "return_weight": 5.0 * prefers_better_episodes,
        "network_settings": {"normalize": True},
    }
    return {
        "trainer_type": "ppo",
        "hyperparameters": {"batch_size": 256, "buffer_size": 4096, "learning_rate": 1e-3},
        "policy": {"residual": {}},
        "behavioral_cloning": source | {"strength": 0.1},
        "reward_signals": {"gail": source | gail},
    }


def _steps_per_update(max_steps: int | None) -> float:
    """A shorter run updates up to twice as often, so as to get more from its few steps."""
    share = (max_steps or _MAX_STEPS) / _MAX_STEPS
    return ResidualSettings().steps_per_update * min(max(share, 0.5), 1)


def recipe_for(
    demos: DemoDataset,
    path: DemoPath,
    reward: Reward | None,
    max_steps: int | None,
    plays_evaluations: bool,
) -> dict[str, Any]:
    if reward not in (None, "task", "gail"):
        raise DemotoolsError(f"reward is 'task' or 'gail', not '{reward}'.")
    has_rewards = demos.has_rewards
    source = {"demo_path": path}
    if reward is None and not has_rewards:
        logger.info(
            f"{demos.label} holds no rewards, so GAIL gives them. If the environment has its "
            "own, pass `--reward task`."
        )
    section: dict[str, Any] = {
        "trainer_type": "residual",
        "behavioral_cloning": source,
        "max_steps": _MAX_STEPS,
        "summary_freq": 10_000,
        "checkpoint_interval": 50_000,
    }
    if reward == "gail" or (reward is None and not has_rewards):
        section |= _gail_on_ppo(source, demos.has_mixed_returns)
    else:
        section["hyperparameters"] = {"steps_per_update": _steps_per_update(max_steps)}
        if has_rewards:
            section["demo_replay"] = source
    if plays_evaluations:
        section["evaluation"] = {"episodes": _EVALUATION_EPISODES}
    return {"behaviors": {demos.demos.behavior or "Behavior": section}}
