"""The config of `train --demos`: clone the recordings, then fine-tune through a residual actor."""

import logging
from typing import Any, Literal, get_args

from demotools.config.trainers import ResidualSettings
from demotools.config.values import DemoPath
from demotools.errors import DemotoolsError
from demotools.rl.demonstrations import DemoDataset

logger = logging.getLogger(__name__)

Reward = Literal["task", "progress", "gail"]

_MAX_STEPS, _EVALUATION_EPISODES = 300_000, 32
# This reward is smooth, so its critic can be trusted further than a task's.
_FOR_PROGRESS = {
    "anchor_strength": 0.05,
    "final_anchor_strength": 0.002,
    "anchor_steps": 60_000,
    "critic_weight_decay": 0.01,
}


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


def _chosen_reward(demos: DemoDataset) -> Reward:
    """For a user who named none. Says why."""
    if demos.has_rewards:
        logger.info(f"Reward: the task's, since {demos.label} holds rewards.")
        return "task"
    kind: Reward = "progress" if demos.goals.has_goal else "gail"
    why = {
        "progress": "progress toward how its good takes end, since they lead to a goal",
        "gail": "GAIL's, for acting as its takes do, since they show no goal",
    }[kind]
    logger.info(
        f"Reward: {demos.label} holds none, so it is {why}. If the environment has its own, pass "
        "`--reward task`."
    )
    return kind


def recipe_for(
    demos: DemoDataset,
    path: DemoPath,
    reward: Reward | None,
    max_steps: int | None,
    plays_evaluations: bool,
) -> dict[str, Any]:
    if reward not in (None, *get_args(Reward)):
        raise DemotoolsError(f"reward is 'task', 'progress' or 'gail', not '{reward}'.")
    reward, source = reward or _chosen_reward(demos), {"demo_path": path}
    section: dict[str, Any] = {
        "trainer_type": "residual",
        "behavioral_cloning": source,
        "max_steps": _MAX_STEPS,
        "summary_freq": 10_000,
        "checkpoint_interval": 50_000,
    }
    updates = {"steps_per_update": _steps_per_update(max_steps)}
    if reward == "gail":
        section |= _gail_on_ppo(source, demos.has_mixed_returns)
    elif reward == "progress":
        logger.info("%s", demos.goals.describe())
        demos.require_sure_goals()
        section |= {"reward_signals": {"progress": source}, "demo_replay": source}
        section["hyperparameters"] = updates | _FOR_PROGRESS
    else:
        section["hyperparameters"] = updates
        if demos.has_rewards:
            section["demo_replay"] = source
    if plays_evaluations:
        section["evaluation"] = {"episodes": _EVALUATION_EPISODES}
    return {"behaviors": {demos.demos.behavior or "Behavior": section}}
