"""The function under `demotools train`."""

import logging
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from demotools.config.loading import ConfigSource, config_label, load_config
from demotools.config.run import RunConfig
from demotools.config.support import warn_of_remarks
from demotools.data.loading import Recordings
from demotools.envs.factory import EnvFactory, EnvSource
from demotools.errors import DemotoolsError
from demotools.files import StrPath
from demotools.policy.registry import EncoderChoice, chosen_encoder
from demotools.policy.runtime import choose_device
from demotools.training.callbacks import Callback
from demotools.training.demo_cache import DemoCache
from demotools.training.recipe import Reward, recipe_for
from demotools.training.run import Run

logger = logging.getLogger(__name__)

DEFAULT_AGENTS = 16


def train(
    config: ConfigSource | None = None,
    env: EnvSource | None = None,
    run_id: str | None = None,
    *,
    demos: Recordings | None = None,
    reward: Reward | None = None,
    max_steps: int | None = None,
    results_dir: StrPath | None = None,
    seed: int | None = None,
    agents: int | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    unity: Mapping[str, Any] | None = None,
    num_envs: int | None = None,
    ray: str | None = None,
    resume: bool = False,
    force: bool = False,
    initialize_from: StrPath | None = None,
    inference: bool = False,
    device: str | None = None,
    callbacks: Sequence[Callback] = (),
    encoder: EncoderChoice | None = None,
) -> dict[str, Any]:
    """Train as `config` says: a YAML file, or the same as a dict. Arguments override it.

    In its place, `demos` are cloned and then fine-tuned, on the `reward` of the "task" or "gail".
    `env` is a name as for `--env`, a function that makes an environment, one environment, or None
    for `trainer_type: bc`. `unity` holds Unity's flags, such as {"no_graphics": True}. Returns the
    run's "folder", whether it "saved" and was "interrupted", and reports on its "behaviors".
    """
    cache = DemoCache(choose_device(device))
    if demos is not None and config is None:
        config = _recipe(demos, reward, max_steps, env, agents, env_kwargs, cache)
    elif config is None or demos is not None or reward is not None:
        raise DemotoolsError(
            "Give either a config, or --demos. A config names its own demos and rewards."
        )
    settings, label = load_config(config), config_label(config)
    if max_steps is not None:
        _set_max_steps(settings, max_steps)
    if encoder is not None:
        for section in settings.behavior_sections.values():
            section.policy.encoder = chosen_encoder(encoder)
    source = settings.env_settings.env_path if env is None else env
    factory = None if source is None else EnvFactory.of(source, agents, env_kwargs, DEFAULT_AGENTS)
    settings.checkpoint_settings.inference |= inference
    warn_of_remarks(settings, label, in_unity=bool(factory and factory.unity))
    if num_envs is not None:
        settings.env_settings.num_envs = num_envs
    run = prepare_run(
        settings, label, run_id, results_dir, seed, resume, force, initialize_from, device
    )
    run.callbacks = callbacks
    if demos is not None:
        run.demos = cache
    return run.execute(factory and configured(factory, run).with_flags(unity), ray)


def _recipe(
    demos: Recordings,
    reward: Reward | None,
    max_steps: int | None,
    env: EnvSource | None,
    agents: int | None,
    env_kwargs: Mapping[str, Any] | None,
    cache: DemoCache,
) -> dict[str, Any]:
    if env is None:
        raise DemotoolsError(
            "--demos needs an environment to train in. Name one with --env, such as `--env "
            "editor` for Unity, or use `demotools clone`, which needs none."
        )
    copies = EnvFactory.of(env, agents, env_kwargs, DEFAULT_AGENTS).copies
    path = cache.add(demos)
    return recipe_for(cache.get(path), path, reward, max_steps, plays_evaluations=copies > 1)


def _set_max_steps(config: RunConfig, max_steps: int) -> None:
    if max_steps < 0:
        raise DemotoolsError(f"max_steps cannot be {max_steps}. Give 0 or more.")
    for section in config.behavior_sections.values():
        section.max_steps = max_steps
        section.spread_checkpoints()


def configured(factory: EnvFactory, run: Run) -> EnvFactory:
    config = run.config
    own = config.env_settings.model_dump(include={"env_args", "num_areas", "timeout_wait"})
    # Saved configs all name the players' first port, which is not the Editor's.
    own |= config.env_settings.model_dump(include={"base_port"}, exclude_defaults=True)
    own |= config.engine_settings.model_dump()
    if not config.checkpoint_settings.resume:  # A resumed run must not replay its first episodes.
        own["seed"] = config.env_settings.seed
    in_teams = any(each.self_play for each in config.behavior_sections.values())
    logs = run.folder.path.absolute() / "run_logs"
    return replace(factory, in_teams=in_teams).with_unity(log_folder=logs, **own)


def prepare_run(
    config: RunConfig,
    label: str,
    run_id: str | None,
    results_dir: StrPath | None,
    seed: int | None,
    resume: bool,
    force: bool,
    initialize_from: StrPath | None,
    device: str | None,
) -> Run:
    if resume and (force or initialize_from is not None):
        raise DemotoolsError("resume continues a run, so it excludes force and initialize_from.")
    options = config.checkpoint_settings
    given = {"run_id": run_id, "results_dir": results_dir, "initialize_from": initialize_from}
    for key, value in given.items():
        if value is not None:
            setattr(options, key, str(value))
    if resume or force or initialize_from is not None:
        options.resume = resume
    if options.resume and options.initialize_from:
        logger.warning("%s: the run is resumed, so initialize_from is skipped.", label)
    if options.inference and not options.initialize_from:
        options.resume |= not any(each.init_path for each in config.behavior_sections.values())
    if options.force and not force:
        # ML-Agents writes `force: true` into the config that it leaves beside a forced run.
        logger.warning("%s: checkpoint_settings.force is not obeyed; pass --force.", label)
    options.force = force
    seed = config.env_settings.seed if seed is None else seed
    config.env_settings.seed = secrets.randbelow(10**6) if seed < 0 else seed
    config.torch_settings.device = device or config.torch_settings.device
    return Run(config, label)
