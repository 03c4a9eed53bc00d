"""Parts that are found by name: through entry points, or registered by the running program."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from demotools.errors import DemotoolsError

TRAINERS = "demotools.trainers"
REWARD_SIGNALS = "demotools.reward_signals"
AUXILIARY_UPDATES = "demotools.auxiliary_updates"
ENCODERS = "demotools.encoders"
ACTION_HEADS = "demotools.action_heads"
FUNCTIONS = "demotools.functions"

registered: dict[tuple[str, str], Any] = {}  # By group and name.


@cache
def _installed(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=group)}


def register(group: str, name: str, plugin: Any) -> None:
    if name in _installed(group) and _installed(group)[name].load() is not plugin:
        raise DemotoolsError(f"An installed package has '{name}' in {group}. Choose another name.")
    registered[group, name] = plugin


def names(group: str) -> list[str]:
    return sorted(
        {
            *_installed(group),
            *(name for registered_group, name in registered if registered_group == group),
        }
    )


def load_plugin(group: str, name: str) -> Any:
    if (group, name) in registered:
        return registered[group, name]
    if name not in _installed(group):
        raise DemotoolsError(
            f"No installed package offers '{name}' in {group}. If demotools itself runs from "
            "a checkout, install it with `pip install -e .`."
        )
    return _installed(group)[name].load()
