"""Trainers, reward signals and auxiliary updates, found through entry points."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from demotools.errors import DemotoolsError

TRAINERS = "demotools.trainers"
REWARD_SIGNALS = "demotools.reward_signals"
AUXILIARY_UPDATES = "demotools.auxiliary_updates"
FUNCTIONS = "demotools.functions"


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=group)}


def load_plugin(group: str, name: str) -> Any:
    if name not in installed(group):
        raise DemotoolsError(
            f"No installed package offers '{name}' in {group}. If demotools itself runs from "
            "a checkout, install it with `pip install -e .`."
        )
    return installed(group)[name].load()
