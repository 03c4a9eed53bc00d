"""Scores a policy in training, on the same episodes each time."""

from itertools import count

from demotools.policy.snapshot import Snapshot
from demotools.rollout.episode_runner import RunningEnv
from demotools.rollout.episodes import EpisodeLog
from demotools.rollout.policy_actor import actor_for


def mean_return(
    running: RunningEnv, snapshot: Snapshot, episodes: int, seed: int, max_steps: int | None = None
) -> float | None:
    """Of deterministic play, or None after Ctrl-C.

    After `max_steps` of the environment, open episodes count with what they have earned.
    """
    running.policies.assign(lambda: actor_for(snapshot.policy(), deterministic=True))
    running.loop.reset(seed)
    log, steps = EpisodeLog(running.header.behavior, episodes, None), count()
    log.on_reset(running.loop.steps)
    if not running.loop.run(
        running.policies.act, lambda: log.is_complete or next(steps) == max_steps, [log]
    ):
        return None
    return (sum(total for total, _ in log.finished) + log.current_return) / max(log.begun, 1)
