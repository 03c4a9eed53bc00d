"""The function under `demotools record`, and the summary of played episodes."""

import logging
import math
import secrets
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from demotools.data.summary import statistics
from demotools.envs.factory import EnvFactory, EnvSource
from demotools.errors import DemotoolsError, Stopped
from demotools.files import StrPath, require_free
from demotools.interrupts import stop_requests
from demotools.locks import owning_output
from demotools.progress import progress_bar
from demotools.rollout.episode_runner import EpisodeRunner, recording_to
from demotools.rollout.episodes import EpisodeResults, PlayedEpisode
from demotools.rollout.human.play import for_a_person, record_person
from demotools.rollout.policy_map import HUMAN, PolicySource, policy_files
from demotools.rollout.recording.output import Output
from demotools.rollout.shards import record_shards
from demotools.rollout.significance import standard_error

logger = logging.getLogger(__name__)


def record(
    env: EnvSource,
    path: StrPath,
    policy: PolicySource,
    episodes: int | None = None,
    *,
    seed: int | None = None,
    agents: int = 1,
    env_kwargs: Mapping[str, Any] | None = None,
    unity: Mapping[str, Any] | None = None,
    behavior: str | None = None,
    num_envs: int = 1,
    ray: str | None = None,
    stochastic: bool = False,
    max_episode_steps: int | None = None,
    bindings: StrPath | None = None,
    append: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Record a policy or a person to a .demo file.

    Args:
        env: A name as for `--env`, a function that makes an environment, or one environment.
        path: The file to write.
        policy: "human", or what `evaluate` takes as its model.
        episodes: By default 10, or as many as the person plays.
        seed: By default, a new one is drawn and returned.
        agents: Copies of the environment in one process.
        env_kwargs: Arguments for the environment.
        unity: Unity's flags, such as {"no_graphics": True}.
        behavior: The one to follow, if the environment has several.
        stochastic: Sample a trained policy's actions, in place of taking the likeliest.
        max_episode_steps: Cut longer episodes. By default the environment's limit, or 30,000.
        num_envs: Worker processes, each with its own environment.
        ray: The address of a Ray cluster for the workers, or "local".
        bindings: A YAML file of keys, for a person.
        append: Add to an existing file.
        force: Replace an existing file.

    Returns:
        What `evaluate` returns.
    """
    if append and force:
        raise DemotoolsError("append keeps the file and force replaces it. Choose one.")
    output, seed = Output(Path(path), force, append), chosen_seed(seed)
    keys, count = None if bindings is None else Path(bindings), 10 if episodes is None else episodes
    inputs = [*policy_files(policy, behavior), *filter(None, [keys])]
    factory = env_factory(env, agents, count, env_kwargs)
    factory = (for_a_person(factory) if policy == HUMAN else factory).with_flags(unity)
    runner = EpisodeRunner(factory, policy, behavior, stochastic, max_episode_steps)
    with owning_output(output.path):
        require_free([output.path], inputs, force or append)
        if num_envs != 1 or ray:
            results = record_shards(runner, count, seed, output, num_envs, ray)
        elif policy == HUMAN:
            results = record_person(runner, episodes or math.inf, seed, output, keys)
            count = episodes or 0
        else:
            results = runner.play(count, seed, recording_to(output.open))
        return summary_of(played_episodes(results, "Recording", count), count, seed)


def chosen_seed(seed: int | None) -> int:
    return secrets.randbelow(10**6) if seed is None or seed < 0 else seed


def env_factory(
    env: EnvSource,
    agents: int,
    episodes: int,
    kwargs: Mapping[str, Any] | None,
) -> EnvFactory:
    return EnvFactory.of(env, min(agents, max(episodes, 1)), kwargs)


def played_episodes(results: EpisodeResults, label: str, episodes: int) -> list[PlayedEpisode]:
    """In the order of their ends. Ctrl-C leaves fewer."""
    played = []
    with stop_requests(), closing(results), progress_bar(label, episodes, "episode") as bar:
        try:
            for episode in results:
                played.append(episode)
                bar.update()
        except Stopped as reason:
            if reason.args:
                logger.info("%s", reason)
    return played


def summary_of(played: list[PlayedEpisode], wanted: int, seed: int) -> dict[str, Any]:
    played = sorted(played, key=lambda each: each.number)
    returns, lengths = np.array([e.total for e in played]), np.array([e.length for e in played])
    with np.errstate(invalid="ignore"):
        error = standard_error(returns)
    # An environment may set its flag only on success.
    has_successes = any(each.success is not None for each in played)
    successes = sum(bool(each.success) for each in played)
    return {
        "episodes": len(played),
        "steps": int(lengths.sum()),
        **statistics(returns, "_return"),
        "standard_error": error if math.isfinite(error) else None,
        **statistics(lengths, "_length"),
        "success_rate": successes / len(played) if has_successes else None,
        "stalled": sum(each.has_stalled and not each.success for each in played),
        "timed_out": sum(each.has_timed_out for each in played),
        "cut": sum(each.is_cut for each in played),
        "returns": [total if math.isfinite(total) else None for total in returns.tolist()],
        "seed": seed,
        "interrupted": len(played) < wanted,
    }
