"""Keys that are understood, but that this version cannot act on."""

import logging
from collections.abc import Iterator

from demotools import plugins
from demotools.config.behavior import BehaviorSettings
from demotools.config.loading import ConfigSource, config_label, dump_config, load_config
from demotools.config.run import RunConfig
from demotools.format.demo_file import as_paths

logger = logging.getLogger(__name__)


def obstacles(settings: BehaviorSettings) -> Iterator[str]:
    """Settings whose omission would train something other than what was asked for."""
    if settings.self_play:
        yield "self_play: self-play is not supported. Remove the key."
    for name in settings.reward_signals:
        if name not in plugins.installed(plugins.REWARD_SIGNALS):
            yield f"reward_signals.{name}: this reward signal is not installed. Remove the key."


def warn_of_remarks(config: RunConfig, label: str) -> None:
    for remark in config.remarks():
        logger.warning("%s: %s", label, remark)
    if places := _ineffective_keys(config):
        logger.warning("%s: these keys have no effect here: %s.", label, ", ".join(places))


def _ineffective_keys(config: RunConfig) -> list[str]:
    """The places of keys that differ from their defaults, to no effect."""
    places = ["environment_parameters"] if config.environment_parameters else []
    for section, effective in {
        "env_settings": {"seed", "env_path"},
        "engine_settings": set(),
        "checkpoint_settings": {"run_id", "results_dir", "initialize_from", "resume", "force"},
    }.items():
        changed = getattr(config, section).model_dump(exclude_defaults=True, exclude=effective)
        places += [f"{section}.{key}" for key in changed]
    for name, settings in config.behaviors.items():
        flags = {
            "threaded": settings.threaded,
            "hyperparameters.shared_critic": getattr(
                settings.hyperparameters, "shared_critic", False
            ),
            "network_settings.deterministic": settings.network_settings.deterministic,
        }
        if settings.trainer_type == "bc" and settings.behavioral_cloning:
            changed = settings.behavioral_cloning.model_dump(
                exclude_defaults=True, exclude={"demo_path"}
            )
            flags |= {f"behavioral_cloning.{key}": True for key in changed}
            flags["reward_signals"] = set(settings.reward_signals) - {"extrinsic"}
        places += [f"behaviors.{name}.{key}" for key, is_set in flags.items() if is_set]
    return places


def check_config(source: ConfigSource) -> str:
    """The resolved config as YAML. What would stop a run later is only a warning here."""
    config, label = load_config(source), config_label(source)
    warn_of_remarks(config, label)
    for name, settings in config.behaviors.items():
        faults = list(obstacles(settings))
        for place, paths in settings.demo_paths.items():
            faults += [
                f"{place}: {path} does not exist." for path in as_paths(paths) if not path.exists()
            ]
        for fault in faults:
            logger.warning("%s: behaviors.%s.%s", label, name, fault)
    return dump_config(config)
