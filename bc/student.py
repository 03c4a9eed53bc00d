"""The learning half of DAgger. Each policy is learned anew from the start and all labels so far."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bc.batches import require_labels
from bc.choosing import ClonePlanner
from demotools.config.behavior import BehaviorSettings
from demotools.data.loading import Recording
from demotools.policy.io import SavedPolicy
from demotools.policy.runtime import choose_device, seeded_torch
from demotools.policy.snapshot import Snapshot
from demotools.rollout.rollout_worker import BehaviorInfo
from demotools.spec import BehaviorSpec
from demotools.training.behavior import Behavior
from demotools.training.demo_cache import DemoCache
from demotools.training.stages import clone, new_trainer
from demotools.training.training import Training


@dataclass(frozen=True)
class Student:
    """It holds no open resource, so that it can learn in another process."""

    name: str
    spec: BehaviorSpec
    seed: int
    demos: list[Recording]
    start: SavedPolicy | None  # Without one, it is a new clone.
    is_taught_by_person: bool

    def plan(self, labels: Path | None, updates: int) -> tuple[DemoCache, Behavior, list[str]]:
        """The recordings, what to train on them, and a sentence for each choice."""
        cache = DemoCache(choose_device(None))
        path = cache.add([*self.demos, *filter(None, [labels])])
        dataset = cache.fitting(path, None, self.spec)
        require_labels(dataset)
        info = BehaviorInfo(self.spec, dataset.demos.action_bounds, dataset.demos.unity_runtime)
        if self.start:
            settings = self._fine_tuning(self.start, path, updates)
            return cache, Behavior(self.name, settings, info, self.start), []
        # A teacher that is a script needs none of the cures for a person's recordings.
        plain: dict[str, Any] = {"action_head": {"type": "gaussian"}, "frozen_cameras": []}
        given = {"policy": {} if self.is_taught_by_person else plain, "max_steps": updates}
        plan = ClonePlanner(dataset, path, None, given, self.seed).plan()
        return cache, Behavior(self.name, plan.settings, info, cameras=plan.cameras), plan.reasons

    def _fine_tuning(self, start: SavedPolicy, path: Any, updates: int) -> BehaviorSettings:
        config = start.policy.config
        section = {
            "trainer_type": "corrections",
            "behavioral_cloning": {"demo_path": path},
            "network_settings": config.network.model_dump(),
            "policy": {"sampled_export": config.sampled_export},
            "init_path": str(start.path),
            "max_steps": updates,
            "summary_freq": 250,
        }
        return BehaviorSettings.model_validate(section)

    def learn(self, labels: Path | None, updates: int) -> Snapshot:
        with seeded_torch(self.seed):
            cache, behavior, _ = self.plan(labels, updates)
            trainer = new_trainer(behavior, cache, np.random.default_rng(self.seed))
            return Snapshot.of(clone(Training(self.name, trainer)).policy)

    def close(self) -> None:
        """As a worker's."""
