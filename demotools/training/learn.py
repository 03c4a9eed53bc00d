"""The function under `demotools-learn`: `train`, with ML-Agents' defaults and run folder."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from demotools.config.loading import config_label, load_config, validated
from demotools.config.support import warn_of_remarks
from demotools.envs.factory import EDITOR, EnvFactory
from demotools.policy.runtime import choose_device
from demotools.training.api import DEFAULT_AGENTS, choose_folder, choose_seed
from demotools.training.callbacks.training_status import TrainingStatus
from demotools.training.demo_cache import DemoCache
from demotools.training.environments import configured
from demotools.training.run import Run
from demotools.training.stages import play, train_in_stages

_NO_CONFIG = {"default_settings": {"trainer_type": "ppo"}}
_ENDLESS = 10**15


def learn(
    config: str | None, flags: Mapping[str, Mapping[str, Any]], force: bool, deterministic: bool
) -> dict[str, Any]:
    """`flags` holds keys by their config section. None stands for one that was not given."""
    source = _NO_CONFIG if config is None else config
    settings, label = load_config(source), config_label(source)
    for name, keys in flags.items():
        section, given = getattr(settings, name), {k: v for k, v in keys.items() if v is not None}
        merged = validated(type(section), section.model_dump() | given, "The command line")
        setattr(settings, name, merged)
    options, start = settings.checkpoint_settings, flags["checkpoint_settings"]
    # As in ML-Agents, what the command line asks for wins over what the config does.
    if start["resume"]:
        options.initialize_from = None
    elif start["initialize_from"] or force:
        options.resume = False
    for behavior in settings.behavior_sections.values():
        behavior.network_settings.deterministic |= deterministic
        if options.inference:
            behavior.max_steps = _ENDLESS

    env = settings.env_settings.env_path or EDITOR
    factory = EnvFactory.of(env, default_agents=DEFAULT_AGENTS)
    warn_of_remarks(settings, label, in_unity=bool(factory.unity))
    folder = choose_folder(settings, label, force=force and not options.resume)
    if options.inference:
        folder.require_usable()
    with nullcontext() if options.inference else folder.locked():
        choose_seed(settings, None, folder)
        demos = DemoCache(choose_device(settings.torch_settings.device))
        status = TrainingStatus(folder.path, options.resume)
        run = Run(settings, label, folder, demos, callbacks=[status])
        factory = configured(factory, run)
        if factory.unity and not factory.unity.player:
            factory = factory.with_unity(base_port=None, listens_again=True)
        return (play if options.inference else train_in_stages)(run, factory)
