"""Scores a policy in training, on the same episodes each time."""

from demotools.policy.snapshot import Snapshot
from demotools.rollout.episode_runner import RunningEnv
from demotools.rollout.episodes import EpisodeLog
from demotools.rollout.policy_actor import actor_for


def mean_return(
    running: RunningEnv, snapshot: Snapshot, episodes: int, seed: int, max_episode_steps: int
) -> float | None:
    """Of deterministic play, or None after Ctrl-C. A cut episode counts with what it has earned."""
    running.policies.assign(lambda: actor_for(snapshot.policy(), deterministic=True))
    running.loop.reset(seed)
    log = EpisodeLog(running.header.behavior, episodes, None, max_steps=max_episode_steps)
    returns = [
        total for total, _ in log.play(running.loop, running.policies.act, [running.policies])
    ]
    return sum(returns) / episodes if len(returns) == episodes else None
