"""Clones that are trained apart from any run, to compare or to time them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from bc.choosing import ClonePlan
from bc.offline import OfflineCloning
from demotools.policy.precision import flushing_denormals, mixed_precision
from demotools.policy.runtime import seeded_torch
from demotools.rl.demonstrations import DemoDataset
from demotools.rl.interfaces import TrainingContext
from demotools.spec import BehaviorSpec
from demotools.training.builder import new_policy


@contextmanager
def trial_trainer(
    plan: ClonePlan, spec: BehaviorSpec, encoded: DemoDataset, seed: int
) -> Iterator[OfflineCloning]:
    """`spec` is the agent's, and `encoded` has the recordings as the plan's cameras encode them."""
    with seeded_torch(seed), mixed_precision(), flushing_denormals():
        policy = new_policy(plan.settings, spec, plan.cameras).to(encoded.device)
        rng = np.random.default_rng(seed)
        yield OfflineCloning(TrainingContext(plan.settings, policy, rng, lambda _: encoded))
