"""`clone --env`: picks among a clone's checkpoints by playing each on the same episodes."""

import logging
from typing import Any

from demotools.envs.factory import EnvFactory
from demotools.fitting import require_fit
from demotools.policy.policy import Policy
from demotools.policy.snapshot import Snapshot
from demotools.rollout.episode_runner import EpisodeRunner
from demotools.rollout.scoring import mean_return
from demotools.spec import BehaviorSpec
from demotools.training.training import Report, Training, TrainingCallback

logger = logging.getLogger("demotools.clone")

_SHARES_OF_TRAINING = (0.4, 0.6, 0.8, 0.9, 1.0)
_EPISODES = 20


class CheckpointSelector(TrainingCallback):
    def __init__(self, factory: EnvFactory, behavior: str | None, seed: int) -> None:
        self._runner, self._seed = EpisodeRunner(factory, "random", behavior), seed
        self._snapshots: list[Snapshot] = []
        self._report: Report = {}

    def spec(self) -> BehaviorSpec | None:
        """Asked before training, so that a wrong environment costs no time.

        None for the Editor, in which the user should have to press Play only once.
        """
        if (unity := self._runner.factory.unity) and not unity.player:
            return None
        with self._runner.open(self._seed) as running:
            return running.header.spec

    def on_steps(self, training: Training, before: int) -> None:
        total = training.settings.max_steps
        if any(training.steps == round(share * total) for share in _SHARES_OF_TRAINING):
            self._snapshots.append(Snapshot.of(training.policy, training.steps))
        if training.is_finished:
            (path,) = training.settings.demo_paths.values()
            longest = int(training.trainer.context.demos(path).demos.lengths.max())
            limit = max(training.settings.evaluation.max_episode_steps, 2 * longest)
            self._report = self._load_best(training.policy, limit)

    def on_end(self, training: Training) -> Report:
        return {"selection": self._report} if self._report else {}

    def _load_best(self, policy: Policy, max_episode_steps: int) -> dict[str, Any]:
        """If several checkpoints tie, the latest is kept."""
        returns = {}
        with self._runner.open(self._seed) as running:
            require_fit(
                policy.spec, "the clone", running.header.spec, "the environment", "Correct --env."
            )
            for snapshot in self._snapshots:
                mean = mean_return(running, snapshot, _EPISODES, self._seed, max_episode_steps)
                if mean is not None:
                    returns[snapshot] = mean
                    logger.info(f"After {snapshot.version:,} updates: return {mean:.4g}")
        if not returns:
            return {}
        best = max(reversed(returns), key=returns.__getitem__)
        noise = policy.head.action_noise  # Only the last checkpoint has been given its noise.
        policy.load_state_dict(best.weights)
        if noise is not None:
            policy.head.set_action_noise(noise)
        scored = [{"updates": each.version, "mean_return": mean} for each, mean in returns.items()]
        return {
            "updates": best.version,
            "mean_return": returns[best],
            "episodes": _EPISODES,
            "checkpoints": scored,
        }
