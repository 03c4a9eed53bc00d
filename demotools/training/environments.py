"""The environments of a run: those that it trains in, and the one that it evaluates in."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from demotools.envs.factory import EnvFactory
from demotools.rollout.rollout_worker import RolloutWorker
from demotools.rollout.workers.pool import RestartLimits, open_pool
from demotools.training.behavior import Behavior
from demotools.training.curriculum import Curriculum
from demotools.training.loop import TrainingLoop
from demotools.training.run import Run
from demotools.training.self_play import SelfPlay

logger = logging.getLogger(__name__)


def configured(factory: EnvFactory, run: Run) -> EnvFactory:
    """With the config's settings for Unity."""
    config, env = run.config, run.config.env_settings
    flags = env.model_dump(include={"env_args", "num_areas", "timeout_wait"})
    # Saved configs all name the players' first port, which is not the Editor's.
    flags |= env.model_dump(include={"base_port"}, exclude_defaults=True)
    flags |= config.engine_settings.model_dump()
    if not run.options.resume:  # A resumed run must not replay its first episodes.
        flags["seed"] = env.seed
    in_teams = any(each.self_play for each in config.behavior_sections.values())
    logs = run.folder.path.absolute() / "run_logs"
    return replace(factory, in_teams=in_teams).with_unity(log_folder=logs, **flags)


@contextmanager
def open_loop(run: Run, factory: EnvFactory, ray: str | None) -> Iterator[TrainingLoop]:
    config, env, saved = run.config, run.config.env_settings, run.checkpoints.values()
    if is_remote := bool(ray) or env.num_envs > 1:
        factory.require_repeatable()
    # A resumed run must not replay its first episodes.
    entropy = np.random.SeedSequence([env.seed, sum(checkpoint.steps for checkpoint in saved)])
    seed, lessons = int(entropy.generate_state(1)[0]), dict[str, int]()
    for checkpoint in saved:
        for name, lesson in checkpoint.extras.get("lessons", {}).items():
            lessons[name] = max(lesson, lessons.get(name, 0))
    curriculum = Curriculum(config.environment_parameters or {}, seed, lessons)
    self_play = None if run.options.inference else SelfPlay(run.rng)
    limits = RestartLimits(
        env.max_lifetime_restarts, env.restarts_rate_limit_n, env.restarts_rate_limit_period_s
    )
    # In a thread, a Python environment and the trainer would take turns at the GIL.
    is_threaded = any(each.threaded for each in config.behavior_sections.values())
    is_remote |= is_threaded and factory.is_importable
    make_worker = partial(RolloutWorker, factory, seed, None if is_remote else run.demos.device)
    with open_pool(make_worker, env.num_envs, ray, limits, in_subprocess=is_remote) as pool:
        yield TrainingLoop(pool, curriculum, self_play, bool(factory.unity))


def evaluation_env(
    run: Run, factory: EnvFactory, ray: str | None, loop: TrainingLoop, behavior: Behavior
) -> EnvFactory | None:
    """None if the behavior must be scored on its training episodes."""
    is_asked_for = bool(behavior.settings.evaluation.episodes)
    # A second Unity needs a port and a process, and the parameters are set by the workers.
    is_copyable = not (factory.unity or factory.is_borrowed or run.config.environment_parameters)
    # An environment that runs in workers may not run here, so that has to be asked for.
    has_workers = bool(ray) or run.config.env_settings.num_envs > 1
    if is_copyable and len(loop.behavior_names) == 1 and (is_asked_for or not has_workers):
        return factory
    if is_asked_for and not run.options.inference:
        logger.warning(
            f"'{behavior.name}' is scored on its training episodes. Separate ones need a Python "
            "environment that can be copied, with one behavior and no environment parameters."
        )
    return None
