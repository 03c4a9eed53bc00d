"""Scores a policy in training, on the same episodes each time."""

from collections.abc import Sequence

from demotools.policy.snapshot import Snapshot
from demotools.rollout.episode_runner import RunningEnv
from demotools.rollout.episodes import EpisodeLog
from demotools.rollout.policy_actor import actor_for
from demotools.rollout.recording.recorder import StepSink


def mean_return(
    running: RunningEnv,
    snapshot: Snapshot,
    episodes: int,
    seed: int,
    max_episode_steps: int,
    sink: StepSink | None = None,
) -> float | None:
    """Of deterministic play, or None after Ctrl-C. A cut episode counts with what it has earned."""
    returns = episode_returns(running, snapshot, episodes, [seed], max_episode_steps, sink)
    return sum(returns) / episodes if len(returns) == episodes else None


def episode_returns(
    running: RunningEnv,
    snapshot: Snapshot,
    episodes: int,
    seeds: Sequence[int],
    max_episode_steps: int,
    sink: StepSink | None = None,
) -> list[float]:
    """Of so many episodes after a reset with each seed. Ctrl-C leaves fewer."""
    running.policies.assign(lambda: actor_for(snapshot.policy(), deterministic=True))
    returns: list[float] = []
    for seed in seeds:
        running.loop.reset(seed)
        running.policies.on_reset(running.loop.steps)
        log = EpisodeLog(running.header.behavior, episodes, sink, max_steps=max_episode_steps)
        played = log.play(running.loop, running.policies.act, [running.policies])
        returns += [total for total, _ in played]
    return returns
