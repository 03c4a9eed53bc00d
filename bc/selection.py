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

logger = logging.getLogger("demotools.clone")

_SHARES_OF_TRAINING = (0.4, 0.6, 0.8, 0.9, 1.0)
_EPISODES = 20


class CheckpointSelector:
    def __init__(self, factory: EnvFactory, behavior: str | None, seed: int) -> None:
        self._runner, self._seed = EpisodeRunner(factory, "random", behavior), seed
        self._snapshots: list[Snapshot] = []

    def spec(self) -> BehaviorSpec | None:
        """Asked before training, so that a wrong environment costs no time.

        None for the Editor, in which the user should have to press Play only once.
        """
        if (unity := self._runner.factory.unity) and not unity.player:
            return None
        with self._runner.open(self._seed) as running:
            return running.header.spec

    def observe(self, policy: Policy, updates: int, total: int) -> None:
        if any(updates == round(share * total) for share in _SHARES_OF_TRAINING):
            self._snapshots.append(Snapshot.of(policy, updates))

    def load_best(self, policy: Policy) -> dict[str, Any]:
        """Of equals, the latest."""
        returns = {}
        with self._runner.open(self._seed) as running:
            require_fit(
                policy.spec, "the clone", running.header.spec, "the environment", "Correct --env."
            )
            for snapshot in self._snapshots:
                if (mean := mean_return(running, snapshot, _EPISODES, self._seed)) is not None:
                    returns[snapshot] = mean
                    logger.info(f"After {snapshot.version:,} updates: return {mean:.4g}")
        if not returns:
            return {}
        best = max(reversed(returns), key=returns.__getitem__)
        policy.load_state_dict(best.weights)
        scored = [{"updates": each.version, "mean_return": mean} for each, mean in returns.items()]
        return {
            "updates": best.version,
            "mean_return": returns[best],
            "episodes": _EPISODES,
            "checkpoints": scored,
        }
