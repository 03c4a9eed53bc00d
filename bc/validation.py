"""How well a clone predicts unseen steps, beside a guess that ignores observations."""

from typing import Any

import numpy as np

from bc.batches import BatchMaker
from bc.loss import features_of
from bc.samplers import sampler_for
from demotools.data.assessment.failures import failed_takes, originals
from demotools.policy.categorical import NO_LABEL
from demotools.policy.layers import evaluating
from demotools.rl.demonstrations import DemoDataset
from demotools.spec import Array, SensorKind

_MAX_SCORED_STEPS = 20_000
_MAX_SCORED_FRAMES = 1000
_NEGLIGIBLE_ERROR = 1e-3
_MIN_PROGRESS = 0.01


def has_stalled(errors: list[float], patience: int) -> bool:
    """Whether the last `patience` held-out errors were hardly lower than an earlier one."""
    best = min(errors[:-patience], default=None)
    return best is not None and min(errors[-patience:]) > best - _MIN_PROGRESS * abs(best)


def held_out_steps(
    demos: DemoDataset, cloned: set[int] | None, fraction: float, rng: np.random.Generator
) -> Array:
    """Steps for validation, among the episodes that are not `cloned` already, and did not fail.

    Neighbouring steps are near copies, so whole episodes are held out, or a lone episode's end.
    An episode's copies go where it goes.
    """
    total = len(demos.steps)
    if cloned is None:
        return demos.steps[:0]
    steps = demos.steps[~np.isin(demos.checksums_at(demos.steps), list(cloned))]
    is_good = ~failed_takes(demos.demos)[demos.episode_of_step[steps]]
    steps = steps[is_good] if is_good.any() else steps
    groups = originals(demos.checksums_at(steps))  # Each is known by its first step's place.
    episodes, lengths = np.unique(groups, return_counts=True)
    if len(episodes) < 2 or not fraction:
        episode_of_step = demos.episode_of_step[steps]
        length = int((episode_of_step == episode_of_step[:1]).sum())
        return steps[np.arange(len(steps)) % max(length, 1) >= length - int(fraction * length)]
    order = rng.permutation(len(episodes))[: max(round(fraction * len(episodes)), 1)]
    # One long episode among short ones must not take most of the data with it.
    order = order[np.cumsum(lengths[order]) <= max(fraction, 0.5) * total]
    return steps[np.isin(groups, episodes[order if len(order) else lengths.argmin()])]


class Validator:
    """The baseline plays the training steps' mean action, and their commonest allowed choice."""

    def __init__(
        self,
        maker: BatchMaker,
        training_steps: Array,
        scored_steps: Array,
        rng: np.random.Generator,
    ) -> None:
        self._demos, self._policy = demos, policy = maker.demos, maker.policy
        has_images = policy.encoded_spec.sensors_of(SensorKind.IMAGE)
        limit = _MAX_SCORED_FRAMES if has_images else _MAX_SCORED_STEPS
        stride = 1 if policy.lstm_size else -(-len(scored_steps) // limit)
        self._steps = scored_steps[::stride][:limit]
        self._sampler = sampler_for(maker, self._steps, rng)
        spec = demos.demos.spec.action_spec
        guess = spec.empty_action(len(self._steps))
        guess.continuous[:] = demos.continuous[training_steps].mean(axis=0)
        masks = demos.demos.action_masks[self._steps]
        for branch, columns in enumerate(spec.branch_slices):
            labels = demos.discrete[training_steps, branch]
            counts = np.bincount(
                labels[labels != NO_LABEL], minlength=spec.discrete_branches[branch]
            )
            guess.discrete[:, branch] = np.where(masks[:, columns], counts, -1).argmax(axis=1)
        self._baseline_errors, self._baseline_accuracies = self._compare(
            guess.continuous, guess.discrete
        )

    def _compare(self, continuous: Array, discrete: Array) -> tuple[Array, Array]:
        """The root mean squared error per continuous action, and the accuracy per branch."""
        errors = continuous.astype(np.float64) - self._demos.continuous[self._steps]
        labels = self._demos.discrete[self._steps]
        labelled = np.maximum((labels != NO_LABEL).sum(axis=0), 1)
        return np.sqrt(np.square(errors).mean(axis=0)), (discrete == labels).sum(axis=0) / labelled

    def score(self) -> dict[str, Any]:
        policy, loss, continuous, discrete = self._policy, 0.0, [], []
        with evaluating(policy):
            for batch in self._sampler.in_order():
                features = features_of(policy, batch)
                loss += float(policy.head.loss(features, batch.targets).sum()) / len(self._steps)
                action = policy.head.predict(features, batch.targets)
                continuous.append(action.continuous.cpu().numpy())
                discrete.append(action.discrete.cpu().numpy())
        errors, accuracies = self._compare(np.concatenate(continuous), np.concatenate(discrete))
        return {
            "loss": loss,
            "continuous_error": errors.tolist(),
            "baseline_continuous_error": self._baseline_errors.tolist(),
            "accuracy": accuracies.tolist(),
            "baseline_accuracy": self._baseline_accuracies.tolist(),
        }


def relative_error(score: dict[str, Any]) -> float:
    """The clone's errors as a share of the baseline's: 0 is perfect, and 1 is no better.

    Not the loss, since cross-entropy rises with confidence even while the choices improve.
    """
    of_clone, baseline = (
        sum(error**2 for error in score[f"{who}continuous_error"])
        + sum(1 - accuracy for accuracy in score[f"{who}accuracy"])
        for who in ("", "baseline_")
    )
    return of_clone / (baseline + _NEGLIGIBLE_ERROR)
