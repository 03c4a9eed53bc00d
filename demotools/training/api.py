"""The function under `demotools train`."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from demotools.config.loading import ConfigSource, config_label, dump_config, load_config
from demotools.config.run import RunConfig
from demotools.config.support import warn_of_remarks
from demotools.data.loading import Recordings
from demotools.data.validation import warn_unless_ready
from demotools.envs.factory import EnvFactory, EnvSource
from demotools.errors import DemotoolsError
from demotools.files import StrPath, require_distinct
from demotools.policy.registry import EncoderChoice, chosen_encoder
from demotools.policy.runtime import choose_device
from demotools.rollout.api import chosen_seed
from demotools.training.callbacks.progress import ProgressCallback
from demotools.training.check import check_run, device_for_check
from demotools.training.demo_cache import DemoCache
from demotools.training.environments import configured
from demotools.training.overlap import thread_where_it_pays
from demotools.training.recipe import Reward, recipe_for
from demotools.training.run import Run
from demotools.training.run_files import CONFIG_NAME, saved_config
from demotools.training.run_folder import RunFolder
from demotools.training.stages import clone_in_stages, play, train_in_stages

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
    check: bool = False,
    device: str | None = None,
    callbacks: Sequence[ProgressCallback] = (),
    encoder: EncoderChoice | None = None,
) -> dict[str, Any]:
    """Clone `demos` and improve on them, or train as `config` says. Arguments override the config.

    Args:
        config: An ML-Agents YAML file, or the same as a dict.
        env: A name as for `--env`, a function that makes an environment, or one environment.
            `trainer_type: bc` needs none.
        run_id: The name of the run's folder.
        demos: In place of `config`, recordings as `load` takes them.
        reward: With `demos`, "task", "progress" or "gail". By default, the task's if they
            hold rewards, and otherwise progress if they lead to a goal.
        max_steps: The environment steps to train for, in all.
        results_dir: The folder that holds the runs. By default, "results".
        seed: By default a new one is drawn, or a resumed run keeps its own.
        agents: Copies of the environment in one process. By default, 16.
        env_kwargs: Arguments for the environment.
        unity: Unity's flags, such as {"no_graphics": True}.
        num_envs: Worker processes, each with its own environment.
        ray: The address of a Ray cluster for the workers, or "local".
        resume: Continue the run from its last checkpoint.
        force: Replace an earlier run with this id.
        initialize_from: The id or path of a run whose policy this one starts from.
        inference: Only play the run's policy, and save nothing.
        check: Only raise what the run would refuse. The result has the resolved "config" as YAML.
        device: "cpu", "cuda", "cuda:N" or "auto".
        callbacks: Functions that get a `Progress` at each summary and evaluation.
        encoder: A subclass of `ObservationEncoder`, or what `policy.encoder` takes.

    Returns:
        The run's "folder", whether it "saved" and was "interrupted", and its "behaviors".
    """
    if (config is None) == (demos is None) or (config is not None and reward is not None):
        raise DemotoolsError(
            "Give either a config, or --demos. A config names its own demos and rewards."
        )
    settings = RunConfig.model_construct() if config is None else load_config(config)
    source = settings.env_settings.env_path if env is None else env
    factory = None if source is None else EnvFactory.of(source, agents, env_kwargs, DEFAULT_AGENTS)
    device = device or settings.torch_settings.device
    cache = DemoCache(device_for_check(device) if check else choose_device(device))
    if demos is not None:
        if factory is None:
            raise DemotoolsError(
                "--demos needs an environment to train in. Name one with --env, such as `--env "
                "editor` for Unity, or use `demotools clone`, which needs none."
            )
        path = cache.add(demos)
        cache.get(path)  # What cannot be read at all is refused first.
        warn_unless_ready(demos, None)
        settings = load_config(
            recipe_for(cache.get(path), path, reward, max_steps, factory.copies > 1)
        )
    label = config_label(config or {})
    _override(settings, max_steps, encoder, num_envs, device)
    settings.checkpoint_settings.inference |= inference
    if factory and not (check or settings.checkpoint_settings.inference):
        thread_where_it_pays(settings, factory)
    warn_of_remarks(settings, label, in_unity=factory.unity is not None if factory else check)
    folder = choose_folder(settings, label, run_id, results_dir, resume, force, initialize_from)
    resolved = dump_config(settings) if check else ""
    is_read_only = check or settings.checkpoint_settings.inference
    # A config that is checked by itself may be one that a run has left, with that run's id.
    names_a_run = run_id or results_dir or env is not None or settings.checkpoint_settings.resume
    if settings.checkpoint_settings.inference and names_a_run:
        folder.require_usable()
    elif check and names_a_run:
        with folder.locked():  # It also finds a folder that is in use, or cannot be written.
            pass
    with nullcontext() if is_read_only else folder.locked():
        choose_seed(settings, seed, folder)
        run = Run(settings, label, folder, cache, callbacks)
        factory = factory and configured(factory, run).with_flags(unity)
        if check:
            check_run(run, factory)
            return run.result() | {"config": resolved}
        if factory is None:
            return clone_in_stages(run)
        return (play if is_read_only else train_in_stages)(run, factory, ray)


def _override(
    config: RunConfig,
    max_steps: int | None,
    encoder: EncoderChoice | None,
    num_envs: int | None,
    device: str | None,
) -> None:
    if max_steps is not None and max_steps < 0:
        raise DemotoolsError(f"max_steps cannot be {max_steps}. Give 0 or more.")
    for section in config.behavior_sections.values():
        if max_steps is not None:
            section.max_steps = max_steps
            section.spread_checkpoints()
        if encoder is not None:
            section.policy.encoder = chosen_encoder(encoder)
    if num_envs is not None:
        config.env_settings.num_envs = num_envs
    config.torch_settings.device = device or config.torch_settings.device


def choose_folder(
    config: RunConfig,
    label: str,
    run_id: str | None = None,
    results_dir: StrPath | None = None,
    resume: bool = False,
    force: bool = False,
    initialize_from: StrPath | None = None,
) -> RunFolder:
    """Lays the arguments over the config's `checkpoint_settings`."""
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
    may_exist = force or options.inference
    folder = RunFolder(options.results_dir, options.run_id, resume=options.resume, force=may_exist)
    # A saved config is only written again. One that a user wrote in its place would be lost.
    if not (options.resume or options.inference or config.is_spelled_out):
        require_distinct([folder.path / CONFIG_NAME], [Path(label)])
    return folder


def choose_seed(config: RunConfig, seed: int | None, folder: RunFolder) -> None:
    env = config.env_settings
    env.seed = env.seed if seed is None else seed
    if (
        env.seed < 0
        and config.checkpoint_settings.resume
        and (earlier := saved_config(folder.path))
    ):
        env.seed = earlier.env_settings.seed
    env.seed = chosen_seed(env.seed)
