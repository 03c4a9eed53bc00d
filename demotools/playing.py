"""The functions under `demotools record` and `demotools eval`."""

import logging
import secrets
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from demotools.dataset.summary import statistics
from demotools.envs.gym_env import EnvSource, GymAgentEnv
from demotools.errors import DemotoolsError
from demotools.files import StrPath, refuse_overwrite
from demotools.interrupts import stop_requests
from demotools.progress import progress_bar
from demotools.recording import actors
from demotools.recording.episodes import play_episodes
from demotools.recording.recorder import Recorder
from demotools.recording.wrappers import describe_source
from demotools.spec import require_fit

logger = logging.getLogger(__name__)

_MISFIT_REMEDY = "Use the environment and --env-kwargs that it was trained for."

# "expert", "random", "module:function", the function itself, or a run, checkpoint or .onnx file.
PolicySource = StrPath | actors.Script


def record(
    env: EnvSource,
    path: StrPath,
    policy: PolicySource,
    episodes: int,
    *,
    seed: int | None = None,
    agents: int = 1,
    env_kwargs: Mapping[str, Any] | None = None,
    stochastic: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Record `policy` in `env` to a .demo file. Returns what `evaluate` does."""
    refuse_overwrite(Path(path), force)
    seed = _chosen(seed)
    with (
        closing(GymAgentEnv(env, min(agents, max(episodes, 1)), env_kwargs)) as copies,
        _acting(policy, copies, seed, stochastic) as actor,
    ):
        provenance = describe_source(copies.envs[0], copies.action_codec)
        provenance |= {"env_kwargs": dict(env_kwargs or {}), "seed": seed}
        with closing(
            Recorder(Path(path), copies.behavior, copies.spec, provenance, force)
        ) as recorder:
            return _play(copies, actor, episodes, seed, recorder)


def evaluate(
    model: PolicySource,
    env: EnvSource,
    episodes: int = 10,
    *,
    seed: int | None = None,
    agents: int = 1,
    env_kwargs: Mapping[str, Any] | None = None,
    stochastic: bool = False,
) -> dict[str, Any]:
    """Play `model` in `env`. Returns the mean, std, min and max of the returns and lengths."""
    seed = _chosen(seed)
    with (
        closing(GymAgentEnv(env, min(agents, max(episodes, 1)), env_kwargs)) as copies,
        _acting(model, copies, seed, stochastic) as actor,
    ):
        return _play(copies, actor, episodes, seed, None)


def _chosen(seed: int | None) -> int:
    return secrets.randbelow(10**6) if seed is None or seed < 0 else seed


def _play(
    env: GymAgentEnv, actor: actors.Actor, episodes: int, seed: int, recorder: Recorder | None
) -> dict[str, Any]:
    returns, lengths = [], []
    label = "Recording" if recorder else "Evaluating"
    with stop_requests() as stop, progress_bar(label, episodes, "episode") as bar:
        for total, length in play_episodes(env, actor, episodes, seed, stop, recorder):
            returns.append(total)
            lengths.append(length)
            bar.update()
    return {
        "episodes": len(returns),
        "steps": sum(lengths),
        **statistics(np.array(returns), "_return"),
        **statistics(np.array(lengths), "_length"),
        "seed": seed,
        "interrupted": stop.is_set(),
    }


@contextmanager
def _acting(
    policy: PolicySource, env: GymAgentEnv, seed: int, stochastic: bool
) -> Iterator[actors.Actor]:
    name = str(policy)
    if callable(policy):
        yield actors.script_actor(policy, env)
    elif policy == "expert":
        yield actors.expert_actor(env)
    elif policy == "random":
        yield actors.random_actor(env.spec.action_spec, seed)
    elif name.lower().endswith(".onnx"):
        yield _onnx_actor(Path(name), env, seed, stochastic)
    elif Path(name).exists():
        with _trained_actor(Path(name), env, seed, stochastic) as actor:
            yield actor
    elif name.rpartition(":")[2].isidentifier() and ":" in name:
        yield actors.script_actor(actors.import_script(name), env)
    else:
        raise DemotoolsError(
            f"'{name}' is no policy. Give `expert`, `random`, `module:function`, an .onnx file, "
            "or a run's folder that exists, such as results/ID."
        )


def _onnx_actor(path: Path, env: GymAgentEnv, seed: int, stochastic: bool) -> actors.Actor:
    from demotools.recording.onnx_model import OnnxModel

    model = OnnxModel.read(path, seed)
    require_fit(model.spec, str(path), env.spec, "the environment", _MISFIT_REMEDY)
    if not (stochastic or model.has_deterministic_outputs):
        logger.warning("%s has no deterministic outputs, so its actions are sampled.", path)
    return actors.model_actor(model, deterministic=not stochastic)


@contextmanager
def _trained_actor(
    path: Path, env: GymAgentEnv, seed: int, stochastic: bool
) -> Iterator[actors.Actor]:
    # Imported here, so that scripted policies never wait for torch.
    from demotools.nn.runtime import seeded_torch
    from demotools.training.checkpoint import Checkpoint
    from demotools.training.run_folder import find_checkpoint

    checkpoint = Checkpoint.read(find_checkpoint(path, env.behavior))
    require_fit(checkpoint.spec, str(path), env.spec, "the environment", _MISFIT_REMEDY)
    with seeded_torch(seed):
        policy = checkpoint.policy()
        yield actors.Actor(
            lambda asked: policy.get_action(asked, deterministic=not stochastic).actions,
            policy.memories,
        )
