"""A short, plain clone. What it fails to explain tells a person from a script."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from bc.analysis import ActionAnalysis
from bc.batches import BatchMaker
from bc.loss import features_of
from bc.samplers import sampler_for
from bc.trainer import BCTrainer
from demotools.config.networks import NetworkSettings
from demotools.config.trainers import OfflineCloningSettings
from demotools.policy.config import PolicyConfig
from demotools.policy.layers import evaluating
from demotools.policy.policy import Policy
from demotools.spec import ActionBuffers, Array, SensorKind
from demotools.training.training import offline_updates

UPDATES, _CAMERA_UPDATES = 750, 300
_MAX_STEPS, _MAX_FRAMES = 10_000, 1000
_EARLY_LOOKS = 100, 200, 400  # In updates.
_TINY = 1e-9
# Its training error is what counts, so it keeps its last weights. The noise prevents memorizing.
_SETTINGS = OfflineCloningSettings(
    validation_fraction=0.25, validation_checks=1, early_stopping=False, observation_noise=0.02
)


class Residuals(NamedTuple):
    """Of one group of actions, under the pilot."""

    unexplained: float  # Its squared error, as a share of the actions' variance.
    beside_repeating: float  # The same, as a share of the error of repeating the last action.
    autocorrelation: float  # From one step to the next. A person's errors persist.
    kurtosis: float  # 3 for Gaussian noise, and more where a few steps go one way or another.


class Pilot(NamedTuple):
    smooth: Residuals | None
    keys: Residuals | None


def run_pilot(
    analysis: ActionAnalysis,
    network: NetworkSettings,
    updates: int,
    rng: np.random.Generator,
    is_settled: Callable[[Pilot], bool],
) -> Pilot:
    """It ends early if `is_settled`: its errors are so small that smaller ones change nothing."""
    demos = analysis.demos
    has_images = demos.demos.spec.sensors_of(SensorKind.IMAGE)
    policy = Policy(demos.demos.spec, PolicyConfig(network=network), demos.demos.action_bounds)
    updates = min(updates, _CAMERA_UPDATES if has_images else UPDATES)
    trainer = BCTrainer(policy.to(demos.device), demos, _SETTINGS, rng, updates)
    steps = _blocks(demos.steps, _MAX_FRAMES if has_images else _MAX_STEPS)
    maker = BatchMaker(policy, demos)
    # Smooth actions change so little in a step that one unusual take would pass for a person's. So
    # they are scored on the training takes, before the last phase brings the others in.
    seen, smooth = np.setdiff1d(steps, trainer.held_out.numpy()), None

    def smooth_errors() -> Residuals | None:
        predicted = analysis.standardized(_predict(policy, maker, seen, rng).continuous)
        return _residuals(analysis.smooth(seen), predicted, _follow(seen, analysis))

    def key_errors() -> Residuals | None:
        predicted = analysis.one_hot(_predict(policy, maker, steps, rng))
        return _residuals(analysis.keys(steps), predicted, _follow(steps, analysis))

    for _ in offline_updates(updates, "Looking at the recordings"):
        trainer.update()
        is_look_due = trainer.updates in _EARLY_LOOKS
        if is_look_due and is_settled(early := Pilot(smooth_errors(), key_errors())):
            return early
        if trainer.updates == trainer.first_phase:
            smooth = smooth_errors()
    return Pilot(smooth, key_errors())


def _follow(steps: Array, analysis: ActionAnalysis) -> Array:
    """Whether each step but the first comes right after the one before it, in the same take."""
    return np.asarray((np.diff(steps) == 1) & (steps[1:] > analysis.firsts[steps[1:]]))


def _blocks(steps: Array, limit: int, length: int = 100) -> Array:
    """At most about `limit`, in evenly spread runs of neighbours."""
    return steps[np.arange(len(steps)) // length % -(-len(steps) // limit) == 0]


def _predict(
    policy: Policy, maker: BatchMaker, steps: Array, rng: np.random.Generator
) -> ActionBuffers:
    with evaluating(policy):
        batches = sampler_for(maker, steps, rng).in_order()
        actions = [policy.head.predict(features_of(policy, each), each.targets) for each in batches]
    continuous = torch.cat([each.continuous for each in actions]).cpu().numpy()
    return ActionBuffers(continuous, torch.cat([each.discrete for each in actions]).cpu().numpy())


def _residuals(recorded: Array, predicted: Array, follows: Array) -> Residuals | None:
    """None if these actions never change."""
    if not (follows.any() and (variance := recorded.var(axis=0).sum()) > _TINY):
        return None
    errors = recorded - predicted
    squared = np.square(errors).sum(axis=1).mean()
    repeating = np.square(np.diff(recorded, axis=0)[follows]).sum(axis=1).mean()
    lagged = (errors[1:] * errors[:-1])[follows].sum(axis=1).mean()
    kurtosis = (errors**4).mean() / (np.square(errors).mean() ** 2 + _TINY)
    ratios = squared / variance, squared / (repeating + _TINY), lagged / (squared + _TINY), kurtosis
    return Residuals(*map(float, ratios))
