"""Loads each demo path once, however many sections of a config name it."""

from pathlib import Path

import torch

from demotools.config.behavior import BehaviorSettings
from demotools.config.values import DemoPath
from demotools.format.demo_file import ActionLayout, as_paths
from demotools.format.reader import load
from demotools.rl.demonstrations import DemoDataset
from demotools.spec import BehaviorSpec, require_fit

_Key = tuple[ActionLayout | Path | None, ...]


def _key(path: DemoPath, actions: ActionLayout | None) -> _Key:
    return actions, *(each.resolve() for each in as_paths(path))


class DemoCache:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._datasets: dict[_Key, DemoDataset] = {}

    def get(
        self,
        path: DemoPath,
        actions: ActionLayout | None = None,
    ) -> DemoDataset:
        key = _key(path, actions)
        if key not in self._datasets:
            label = ", ".join(map(str, as_paths(path)))
            self._datasets[key] = DemoDataset(load(path, actions), label, self.device)
        return self._datasets[key]

    def loaded_for(self, settings: BehaviorSettings) -> list[DemoDataset]:
        """Those of its recordings that something has asked for."""
        keys = (_key(path, settings.demo_actions) for path in settings.demo_paths.values())
        return [self._datasets[key] for key in dict.fromkeys(keys) if key in self._datasets]

    def fitting(
        self, path: DemoPath, actions: ActionLayout | None, spec: BehaviorSpec
    ) -> DemoDataset:
        found = self.get(path, actions)
        remedy = (
            "Correct demo_path or --env. If the agent has changed, record again, or fit the "
            "recordings to it with `demotools edit` (--sensors, --sensor-values, --branches)."
        )
        require_fit(found.demos.spec, found.label, spec, "the environment", remedy)
        return found
