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
from demotools.files import StrPath, refuse_overwrite
from demotools.interrupts import stop_requests
from demotools.progress import progress_bar
from demotools.rollout.episode_runner import EpisodeRunner
from demotools.rollout.episodes import EpisodeResults
from demotools.rollout.human.play import record_person
from demotools.rollout.policy_map import HUMAN, PolicySource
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
    bindings: StrPath | None = None,
    append: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Record `policy` in `env` to a .demo file. Returns what `evaluate` does.

    Without `episodes` that is 10, or for "human" as many as the person plays.
    """
    if append and force:
        raise DemotoolsError("append keeps the file and force replaces it. Choose one.")
    output, seed = Output(Path(path), force, append), chosen_seed(seed)
    refuse_overwrite(output.path, force or append)
    count = 10 if episodes is None else episodes
    runner = EpisodeRunner(
        _env_factory(env, agents, count, env_kwargs, unity), policy, behavior, stochastic
    )
    if num_envs != 1 or ray:
        results = record_shards(runner, count, seed, output, num_envs, ray)
    elif policy == HUMAN:
        runner = replace(runner, factory=replace(runner.factory, rendered=True))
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
    video: StrPath | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Play `model` in `env`. Returns the mean, std, min and max of the returns and lengths.

    `video` is a .gif or .mp4 to write, of the first copy of the environment.
    """
    seed, factory = chosen_seed(seed), _env_factory(env, agents, episodes, env_kwargs, unity)
    runner = EpisodeRunner(
        replace(factory, rendered=video is not None), model, behavior, stochastic
    )
    with ExitStack() as exits:
        video_recorder = None
        if video is not None:
            refuse_overwrite(Path(video), force)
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
    unity: Mapping[str, Any] | None,
) -> EnvFactory:
    return EnvFactory.of(env, min(agents, max(episodes, 1)), kwargs).with_flags(unity)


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
        "seed": seed,
        "interrupted": len(returns) < episodes,
    }
