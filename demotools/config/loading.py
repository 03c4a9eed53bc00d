"""From a YAML file to a checked config, and back."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from demotools.config import behavior, legacy, networks, rewards, trainers
from demotools.config.messages import explain
from demotools.config.run import RunConfig
from demotools.errors import DemotoolsError
from demotools.file_kinds import other_kind
from demotools.files import StrPath

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 100_000  # With aliases expanded.

ConfigSource = StrPath | Mapping[str, Any]
Model = TypeVar("Model", bound=BaseModel)


def config_label(source: ConfigSource) -> str:
    return "The config" if isinstance(source, Mapping) else str(source)


def load_config(source: ConfigSource) -> RunConfig:
    return config_of(read_config(source), config_label(source))


def read_config(source: ConfigSource) -> Any:
    return dict(source) if isinstance(source, Mapping) else read_yaml(Path(source))


def config_of(data: Any, label: str) -> RunConfig:
    is_nested = isinstance(data, dict) and (data.get("behaviors") or data.get("default_settings"))
    if not (is_nested or legacy.is_flat(data)):
        raise DemotoolsError(f"{label} {_why_no_behaviors(data)}")
    return validated(RunConfig, data, label, _homes())


def validated(
    model: type[Model], data: Any, label: str, homes: dict[str, list[str]] | None = None
) -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        faults = "".join(f"\n  {fault}" for fault in explain(error, homes or {})[:20])
        raise DemotoolsError(f"{label}:{faults}") from None


def dump_config(config: RunConfig) -> str:
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def read_yaml(path: Path) -> Any:
    if advice := other_kind(path, "a config"):
        raise DemotoolsError(advice)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise DemotoolsError(f"{path} is past a config's limit of {MAX_BYTES:,} bytes.")
        _check_size(path, content)
        return yaml.safe_load(content)
    except DemotoolsError:
        raise
    except OSError as error:
        raise DemotoolsError(f"{path} cannot be read: {error.strerror}. Check its path.") from None
    except yaml.reader.ReaderError as error:
        raise DemotoolsError(
            f"{path} is not UTF-8 text (at position {error.position}). Save it as UTF-8."
        ) from None
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DemotoolsError(
            f"{path} is not valid YAML{line}: {error.problem}. Indent with spaces, and put "
            "Windows paths in single quotes or none."
        ) from None
    except (
        ValueError,
        LookupError,
        AttributeError,
    ) as error:  # PyYAML, given a date like 2024-13-45.
        raise DemotoolsError(f"{path} has a value that YAML rejects: {error}. Quote it.") from None


def _check_size(path: Path, content: bytes) -> None:
    """Measure the document with its aliases expanded, without building it."""
    total = 0
    anchored: dict[str | None, tuple[int, int]] = {}  # Values and depth.
    opened: list[list[Any]] = []  # Anchor, values before it, and the deepest level reached in it.
    for event in yaml.parse(content, yaml.SafeLoader):
        depth = len(opened)
        if isinstance(event, yaml.CollectionStartEvent):
            anchored[event.anchor] = (MAX_VALUES, 0)  # Used inside itself, it never ends.
            opened.append([event.anchor, total, depth := depth + 1])
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, depth = opened.pop()
            anchored[anchor] = (total - before, depth - len(opened))
        elif isinstance(event, yaml.AliasEvent):
            values, height = anchored.get(event.anchor, (0, 0))
            total, depth = total + values, depth + height
        total += 1
        if opened:
            opened[-1][2] = max(opened[-1][2], depth)
        if depth > MAX_DEPTH or total > MAX_VALUES:
            raise DemotoolsError(
                f"{path} is past a config's limits of {MAX_DEPTH} levels and {MAX_VALUES:,} "
                "values. Remove the nesting or the aliases that repeat it."
            )


def _why_no_behaviors(data: Any) -> str:
    keys = ", ".join(map(str, data))[:200] if isinstance(data, dict) else ""
    found = f" Its top-level keys are {keys}." if keys else ""
    return f"has no behavior.{found} Add `behaviors:`, with one section for each behavior."


def _homes() -> dict[str, list[str]]:
    sections: dict[str, Any] = {
        "the behavior's own section": behavior.BehaviorSettings,
        "network_settings": networks.NetworkSettings,
        "policy": networks.PolicySettings,
        "behavioral_cloning": trainers.CloningSettings,
        "reward_signals.gail": rewards.GailSettings,
    } | {f"{name}'s hyperparameters": model for name, model in trainers.HYPERPARAMETERS.items()}
    homes: dict[str, list[str]] = {}
    for place, model in sections.items():
        for key in model.model_fields:
            homes.setdefault(key, []).append(place)
    return homes
