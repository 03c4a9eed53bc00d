"""The functions under `demotools record` and `demotools eval`."""

import logging
import secrets
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from demotools.dataset.summary import statistics
from demotools.envs.recipe import EnvRecipe, EnvSource
from demotools.errors import Stopped
from demotools.files import StrPath, refuse_overwrite
from demotools.format.writer import LiveWriter
from demotools.interrupts import stop_requests
from demotools.playing.cast import PolicySource
from demotools.playing.shards import record_shards
from demotools.playing.stage import Outcomes, Stage
from demotools.progress import progress_bar

logger = logging.getLogger(__name__)


def record(
    env: EnvSource,
    path: StrPath,
    policy: PolicySource,
    episodes: int,
    *,
    seed: int | None = None,
    agents: int = 1,
    env_kwargs: Mapping[str, Any] | None = None,
    unity: Mapping[str, Any] | None = None,
    behavior: str | None = None,
    num_envs: int = 1,
    ray: str | None = None,
    stochastic: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Record `policy` in `env` to a .demo file. Returns what `evaluate` does."""
    path, seed = Path(path), _chosen(seed)
    refuse_overwrite(path, force)
    stage = Stage(_recipe(env, agents, episodes, env_kwargs, unity), policy, behavior, stochastic)
    if num_envs != 1 or ray:
        outcomes = record_shards(stage, episodes, seed, path, force, num_envs, ray)
    else:
        outcomes = stage.play(episodes, seed, partial(LiveWriter, path, force=force))
    return _summary(outcomes, "Recording", episodes, seed)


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
) -> dict[str, Any]:
    """Play `model` in `env`. Returns the mean, std, min and max of the returns and lengths."""
    seed = _chosen(seed)
    stage = Stage(_recipe(env, agents, episodes, env_kwargs, unity), model, behavior, stochastic)
    return _summary(stage.play(episodes, seed), "Evaluating", episodes, seed)


def _chosen(seed: int | None) -> int:
    return secrets.randbelow(10**6) if seed is None or seed < 0 else seed


def _recipe(
    env: EnvSource,
    agents: int,
    episodes: int,
    kwargs: Mapping[str, Any] | None,
    unity: Mapping[str, Any] | None,
) -> EnvRecipe:
    return EnvRecipe.of(env, min(agents, max(episodes, 1)), kwargs).with_flags(unity)


def _summary(outcomes: Outcomes, label: str, episodes: int, seed: int) -> dict[str, Any]:
    returns, lengths = [], []
    with stop_requests(), closing(outcomes), progress_bar(label, episodes, "episode") as bar:
        try:
            for total, length in outcomes:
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
