"""The functions under `demotools record` and `demotools eval`."""

import logging
import math
import secrets
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from demotools.data.summary import statistics
from demotools.envs.factory import EnvFactory, EnvSource
from demotools.errors import DemotoolsError, Stopped
from demotools.files import StrPath, require_free
from demotools.interrupts import stop_requests
from demotools.progress import progress_bar
from demotools.rollout.episode_runner import EpisodeRunner
from demotools.rollout.episodes import EpisodeResults
from demotools.rollout.human.play import for_a_person, record_person
from demotools.rollout.policy_map import HUMAN, PolicySource, policy_files
from demotools.rollout.recording.output import Output
from demotools.rollout.shards import record_shards
from demotools.rollout.video import recording_video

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
    require_free(
        [output.path],
        [*policy_files(policy, behavior), *map(Path, filter(None, [bindings]))],
        force or append,
    )
    count = 10 if episodes is None else episodes
    factory = _env_factory(env, agents, count, env_kwargs)
    factory = (for_a_person(factory) if policy == HUMAN else factory).with_flags(unity)
    runner = EpisodeRunner(factory, policy, behavior, stochastic, max_episode_steps)
    if num_envs != 1 or ray:
        results = record_shards(runner, count, seed, output, num_envs, ray)
    elif policy == HUMAN:
        keys = None if bindings is None else Path(bindings)
        results = record_person(runner, episodes or math.inf, seed, output, keys)
        count = episodes or 0
    else:
        results = runner.play(count, seed, output.open)
    return _summary(results, "Recording", count, seed)


def evaluate(
    model: PolicySource,
    env: EnvSource,
    episodes: int = 10,
    *,
    seed: int | None = None,
    agents: int = 1,
    env_kwargs: Mapping[str, Any] | None = None,
    unity: Mapping[str, Any] | None = None,
    behavior: str | None = None,
    stochastic: bool = False,
    max_episode_steps: int | None = None,
    video: StrPath | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Measure a policy's returns in an environment.

    Args:
        model: A run's folder, a policy file, an .onnx file, "expert", "random", or a function
            from an observation to an action, which may be named as "module:function".
        env: A name as for `--env`, a function that makes an environment, or one environment.
        episodes: The number of episodes.
        seed: By default, a new one is drawn and returned.
        agents: Copies of the environment in one process.
        env_kwargs: Arguments for the environment.
        unity: Unity's flags, such as {"no_graphics": True}.
        behavior: The one to follow, if the environment has several.
        stochastic: Sample a trained policy's actions, in place of taking the likeliest.
        max_episode_steps: Cut longer episodes. By default the environment's limit, or 30,000.
        video: A .gif or .mp4 to write, of the first copy of the environment.
        force: Replace an existing video.

    Returns:
        The mean, std, min and max of the returns and of the lengths.
    """
    seed, factory = (
        chosen_seed(seed),
        _env_factory(env, agents, episodes, env_kwargs).with_flags(unity),
    )
    runner = EpisodeRunner(
        replace(factory, rendered=video is not None), model, behavior, stochastic, max_episode_steps
    )
    with ExitStack() as exits:
        video_recorder = None
        if video is not None:
            require_free([Path(video)], policy_files(model, behavior), force)
            video_recorder = exits.enter_context(recording_video(Path(video)))
        return _summary(
            runner.play(episodes, seed, callback_for=video_recorder), "Evaluating", episodes, seed
        )


def chosen_seed(seed: int | None) -> int:
    return secrets.randbelow(10**6) if seed is None or seed < 0 else seed


def _env_factory(
    env: EnvSource,
    agents: int,
    episodes: int,
    kwargs: Mapping[str, Any] | None,
) -> EnvFactory:
    return EnvFactory.of(env, min(agents, max(episodes, 1)), kwargs)


def _summary(results: EpisodeResults, label: str, episodes: int, seed: int) -> dict[str, Any]:
    returns, lengths = [], []
    with stop_requests(), closing(results), progress_bar(label, episodes, "episode") as bar:
        try:
            for total, length in results:
                returns.append(total)
                lengths.append(length)
                bar.update()
        except Stopped as reason:
            if reason.args:
                logger.info("%s", reason)
    return {
        "episodes": len(returns),
        "steps": sum(lengths),
        **statistics(np.array(returns), "_return"),
        **statistics(np.array(lengths), "_length"),
        "returns": returns,
        "seed": seed,
        "interrupted": len(returns) < episodes,
    }
