"""How well a clone predicts unseen steps, beside a guess that ignores observations."""

from typing import Any

import numpy as np
import torch

from bc.loss import loss_of
from bc.samplers import pool_of
from demotools.policy.heads.mixture import MixtureDistribution
from demotools.rl.batch import before
from demotools.rl.demonstrations import NO_LABEL, DemoDataset
from demotools.rl.interfaces import TrainingContext
from demotools.spec import Array

_MOST_SCORED_STEPS = 20_000
_MOST_SCORED_FRAMES = 1000
_NEGLIGIBLE_ERROR = 1e-3


def split_by_episode(
    demos: DemoDataset, fraction: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Training steps and validation steps.

    Neighbouring steps are near copies, so whole episodes are held out, or a lone episode's end.
    """
    steps = demos.steps
    episode_of_step = demos.demos.episode_of_step[steps]
    episodes, lengths = np.unique(episode_of_step, return_counts=True)
    held_out = np.arange(len(steps)) >= len(steps) - int(fraction * len(steps))
    if len(episodes) > 1 and fraction > 0:
        order = rng.permutation(len(episodes))[: max(round(fraction * len(episodes)), 1)]
        # One long episode among short ones must not take most of the data with it.
        order = order[np.cumsum(lengths[order]) <= max(fraction, 0.5) * len(steps)]
        held_out = np.isin(episode_of_step, episodes[order if len(order) else lengths.argmin()])
    return steps[~held_out], steps[held_out]


class Validator:
    """The baseline plays the training steps' mean action, and their commonest allowed choice."""

    def __init__(
        self,
        context: TrainingContext,
        demos: DemoDataset,
        training_steps: Array,
        scored_steps: Array,
    ) -> None:
        self._demos, self._policy = demos, context.policy
        most = _MOST_SCORED_FRAMES if self._policy.inputs.images else _MOST_SCORED_STEPS
        stride = 1 if self._policy.memory_size else -(-len(scored_steps) // most)
        self._steps = scored_steps[::stride][:most]
        self._pool = pool_of(context, demos, self._steps)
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

    @torch.no_grad()
    def score(self) -> dict[str, Any]:
        policy, loss, continuous, discrete = self._policy, 0.0, [], []
        for batch in self._pool.in_order():
            distribution = policy(*before(batch))
            loss += float(loss_of(distribution, policy, batch)) * len(batch) / len(self._steps)
            action = distribution.mode()
            raw = action.continuous
            if isinstance(distribution, MixtureDistribution):  # Another way round is no error.
                misses = policy.squash(distribution.means) - batch.continuous[:, None]
                raw = distribution.mean_of(misses.square().sum(dim=2).argmin(dim=1))
            continuous.append(policy.squash(raw).cpu().numpy())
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
    own, baseline = (
        sum(error**2 for error in score[f"{who}continuous_error"])
        + sum(1 - accuracy for accuracy in score[f"{who}accuracy"])
        for who in ("", "baseline_")
    )
    return own / (baseline + _NEGLIGIBLE_ERROR)
