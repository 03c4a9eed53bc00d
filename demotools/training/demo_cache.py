"""Loads each demo path once, however many sections of a config name it."""

import logging
from pathlib import Path

import torch

from demotools.config.values import DemoPath
from demotools.data.demonstrations import Demonstrations
from demotools.data.loading import Recordings, as_recordings, load_recordings
from demotools.fitting import sensor_order
from demotools.format.demo_file import ActionLayout, as_paths
from demotools.rl.demonstrations import DemoDataset
from demotools.spec import ActionBounds, BehaviorSpec, differing_bounds

logger = logging.getLogger(__name__)

IN_MEMORY = "(demonstrations in memory)"  # What a config has in place of their path.

_MAX_IMAGE_BYTES = 2**28

_Key = tuple[ActionLayout | Path | None, ...]


def _load(recordings: Recordings, actions: ActionLayout | None) -> Demonstrations:
    return load_recordings(recordings, actions, max_image_bytes=_MAX_IMAGE_BYTES)


def _key(path: DemoPath, actions: ActionLayout | None) -> _Key:
    return actions, *(each.resolve() for each in as_paths(path))


class DemoCache:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._datasets: dict[_Key, DemoDataset] = {}
        self._warnings: set[str] = set()

    def add(self, recordings: Recordings, actions: ActionLayout | None = None) -> DemoPath:
        """Returns the `demo_path` by which a config names them."""
        given = as_recordings(recordings)
        if not any(isinstance(each, Demonstrations) for each in given):
            return str(given[0]) if len(given) == 1 else list(map(str, given))
        demos = _load(given, actions)
        self._datasets[_key(IN_MEMORY, actions)] = DemoDataset(demos, demos.label, self.device)
        return IN_MEMORY

    def get(self, path: DemoPath, actions: ActionLayout | None = None) -> DemoDataset:
        key = _key(path, actions)
        if key not in self._datasets:
            label = ", ".join(map(str, as_paths(path)))
            self._datasets[key] = DemoDataset(_load(path, actions), label, self.device)
        return self._datasets[key]

    def fitting(
        self,
        path: DemoPath,
        actions: ActionLayout | None,
        spec: BehaviorSpec,
        action_bounds: ActionBounds | None = None,
    ) -> DemoDataset:
        """The recordings, from now on with their sensors in `spec`'s order."""
        found = self.get(path, actions)
        remedy = (
            "Correct demo_path or --env. If the agent has changed, record again, or fit the "
            "recordings to it with `demotools edit` (--sensors, --sensor-values, --branches)."
        )
        order = sensor_order(found.demos.spec, found.label, spec, "the environment", remedy)
        if (demos := found.demos.with_sensors(order)) is not found.demos:
            found = self._datasets[_key(path, actions)] = DemoDataset(
                demos, found.label, self.device
            )
        difference = differing_bounds(demos.action_bounds, action_bounds)
        if difference and (warning := f"{found.label}: {difference}") not in self._warnings:
            self._warnings.add(warning)
            logger.warning("%s", warning)
        return found
