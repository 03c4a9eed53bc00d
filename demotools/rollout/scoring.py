"""Plays a policy that is being trained, on the same episodes each time."""

from demotools.policy.snapshot import Snapshot
from demotools.rollout.episode_runner import RunningEnv
from demotools.rollout.episodes import EpisodeLog, PlayedEpisode
from demotools.rollout.policy_actor import actor_for
from demotools.rollout.recording.recorder import StepSink


def play_snapshot(
    running: RunningEnv,
    snapshot: Snapshot,
    episodes: int,
    seed: int,
    max_episode_steps: int,
    sink: StepSink | None = None,
) -> list[PlayedEpisode]:
    """Deterministically, in the order of their ends. Ctrl-C leaves fewer."""
    running.policies.assign(lambda: actor_for(snapshot.policy(), deterministic=True))
    running.env.plan_episodes(seed, episodes)
    running.loop.reset(seed)
    running.policies.on_reset(running.loop.steps)
    log = EpisodeLog(running.header.behavior, episodes, sink, max_steps=max_episode_steps)
    return list(log.play(running.loop, running.policies.act, [running.policies]))
