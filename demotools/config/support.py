"""What a valid config's user should still hear: keys without effect, and missing files."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from demotools import plugins
from demotools.config.behavior import BehaviorSettings
from demotools.config.loading import ConfigSource, config_label, dump_config, load_config
from demotools.config.run import RunConfig
from demotools.format.demo_file import as_paths

logger = logging.getLogger(__name__)


def warn_of_remarks(config: RunConfig, label: str, in_unity: bool = True) -> None:
    for remark in config.remarks():
        logger.warning("%s: %s", label, remark)
    if places := _ineffective_keys(config, in_unity):
        logger.warning("%s: these keys have no effect here: %s.", label, ", ".join(places))


def _ineffective_keys(config: RunConfig, in_unity: bool) -> list[str]:
    """The places of keys that differ from their defaults, to no effect."""
    places = config.unused_flat_keys + ["debug"] * config.debug
    sections: dict[str, set[str] | None] = {"checkpoint_settings": {"load_model", "train_model"}}
    if not in_unity:
        sections["env_settings"] = {"env_args", "base_port", "num_areas", "timeout_wait"}
        sections["engine_settings"] = None
    for section, unused in sections.items():
        changed = getattr(config, section).model_dump(exclude_defaults=True, include=unused)
        places += [f"{section}.{key}" for key in changed]
    inherited = set(
        _ineffective_in(config.default_settings, config) if config.default_settings else ()
    )
    for place, settings in config.behavior_sections.items():
        keys = _ineffective_in(settings, config)
        places += [
            f"{place}.{k}" for k in keys if place == "default_settings" or k not in inherited
        ]
    return places


def _ineffective_in(settings: BehaviorSettings, config: RunConfig) -> Iterator[str]:
    if settings.network_settings.deterministic and not config.checkpoint_settings.inference:
        yield "network_settings.deterministic"
    for name, signal in settings.reward_signals.items():
        if signal.network_settings.memory and name != "extrinsic":
            yield f"reward_signals.{name}.network_settings.memory"
    if settings.trainer_type == "bc" and settings.behavioral_cloning:
        cloning = settings.behavioral_cloning.model_dump(exclude_defaults=True)
        yield from (f"behavioral_cloning.{key}" for key in cloning if key != "demo_path")
        if set(settings.reward_signals) - {"extrinsic"}:
            yield "reward_signals"
    if settings.trainer_type == "residual" and settings.behavioral_cloning:
        unused = {"steps", "strength", "samples_per_update", "num_epoch", "batch_size"}
        cloning = settings.behavioral_cloning.model_dump(exclude_defaults=True, include=unused)
        yield from (f"behavioral_cloning.{key}" for key in cloning)


def warn_of_missing_parts(config: RunConfig, label: str) -> bool:
    """Returns whether a file, an encoder or an action head is missing."""
    missing: dict[Path, str] = {}
    lacks_plugin = False
    for section, settings in config.behavior_sections.items():
        for place, paths in settings.demo_paths.items():
            for path in as_paths(paths):
                if not path.exists():
                    missing.setdefault(path, f"{section}.{place}")
        for key, group in [("encoder", plugins.ENCODERS), ("action_head", plugins.ACTION_HEADS)]:
            chosen, known = getattr(settings.policy, key), plugins.names(group)
            if chosen and chosen.type not in known:  # A program may yet register it.
                lacks_plugin = True
                logger.warning(
                    f"{label}: {section}.policy.{key}: '{chosen.type}' is not installed; there "
                    f"are {', '.join(known)}."
                )
        options = config.checkpoint_settings
        if start := settings.init_path or options.initialize_from:
            path = options.locate(start, section.removeprefix("behaviors."))
            place = f"{section}.init_path" if settings.init_path else "initialize_from"
            if not path.exists():
                missing.setdefault(path, place)
    for path, place in missing.items():
        logger.warning("%s: %s: %s does not exist.", label, place, path)
    return lacks_plugin or bool(missing)


def check_without_torch(source: ConfigSource) -> str | None:
    """The resolved config as YAML, or None if a part of it must be built to be checked."""
    config = load_config(source)
    options, sections = config.checkpoint_settings, config.behavior_sections.values()
    if (
        config.env_settings.env_path
        or config.torch_settings.device not in (None, "cpu")
        or not re.fullmatch(r"[\w-]+", options.run_id)
        or options.inference
        or options.resume
        or options.initialize_from
        or any(
            each.demo_paths
            or each.init_path
            or each.policy.model_dump(exclude_none=True)
            or each.trainer_type not in ("ppo", "sac", "poca")
            for each in sections
        )
    ):
        return None
    warn_of_remarks(config, config_label(source))
    return dump_config(config)
