"""`trainer_type: corrections`: fits any trained policy to corrections, and keeps its other skills.

Each update has three parts. The policy imitates the teacher's steps. It repeats its own steps that
the teacher let pass. And it rehearses: it acts as it did at the start, on the states of the first
recordings and on imagined ones, which stand in for all that no recording shows.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from bc.batches import BatchMaker, require_labels
from bc.samplers import sampler_for
from bc.trainer import default_learning_rate
from demotools.config.trainers import CloningSettings, CorrectionSettings
from demotools.data.assessment.states import nearest
from demotools.data.corrections import reaction_steps, steps_to_takeover
from demotools.episode import ActedBy, Mark
from demotools.policy.heads.base import ActionHead, ActionTargets
from demotools.policy.layers import frozen_copy
from demotools.policy.normalizer import NORMALIZED_LIMIT, EncoderInputs
from demotools.policy.policy import Policy
from demotools.policy.recurrent import RecurrentState
from demotools.policy.residual import ResidualPolicy
from demotools.policy.residual_actor import ResidualActor
from demotools.rl.demo_replay import residual_inputs_of
from demotools.rl.demonstrations import DemoDataset
from demotools.rl.interfaces import Trainer, TrainingContext
from demotools.rl.optimizer import Optimizer
from demotools.spec import Array

_BATCH_SIZE, _WARM_UP, _CLONE_UNITS = 64, 50, 128
_PASSED_WEIGHT, _RECORDED_WEIGHT, _IMAGINED_WEIGHT = 0.5, 1.0, 0.1
_DOUBTED_REACTIONS = 4  # A person watches a mistake for so many reaction times before acting.
_NEAR = 0.25  # In standard deviations: a state this near to a corrected one is the same.
_MAX_COMPARED = 4000


class _Rows(NamedTuple):
    inputs: EncoderInputs[Tensor]
    recurrent: RecurrentState | None
    targets: ActionTargets


class Corrections(Trainer):
    needs_trained_policy = True

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        policy, settings = self.policy, context.settings
        demos = context.demos(cast(CloningSettings, settings.behavioral_cloning).demo_path)
        require_labels(demos)
        given_rate = cast(CorrectionSettings, settings.hyperparameters).learning_rate
        policy.evidence = None
        # A network narrower than any clone's needs a higher rate, or a correction spreads too far.
        narrowness = max(_CLONE_UNITS / policy.config.network.hidden_units, 1)
        self._rate = given_rate or default_learning_rate(policy, 0) * narrowness
        self.anchor_policy = frozen_copy(policy)
        self.optimizer = Optimizer({"policy": policy})
        everything = demos.as_stored()
        if isinstance(policy, ResidualPolicy):
            self._residual_inputs, _ = residual_inputs_of(everything, policy)
            self._all_steps = everything.steps

        is_taught, is_passed, is_rehearsed = _uses_of_steps(demos, self._is_cloned(demos))
        self.taught_steps = int(is_taught[demos.steps].sum())
        # Corrections are often in states far from all that it knows, which it must tell apart.
        if self.taught_steps and not isinstance(policy, ResidualPolicy):
            taught = torch.from_numpy(demos.vectors(demos.steps[is_taught[demos.steps]]))
            policy.normalizer.widen_for(taught.to(self.device))
        self._taught = self._sampler(demos, is_taught, demos.episode_weights(0))
        self._passed = self._sampler(everything, is_passed)
        self._recorded = self._sampler(everything, is_rehearsed)
        self._any = self._sampler(everything, np.ones_like(is_taught))

    @classmethod
    def can_train(cls, policy: Policy) -> bool:
        return True

    def _is_cloned(self, demos: DemoDataset) -> Array:
        """Per step. RL may have gone past any recording, so all count as known to such a policy."""
        cloned, steps = self.policy.cloned_episodes, np.arange(demos.demos.steps)
        if not cloned or isinstance(self.policy, ResidualPolicy):
            return np.ones(len(steps), bool)
        return np.isin(demos.checksums_at(steps), list(cloned))

    def _sampler(
        self, demos: DemoDataset, is_used: Array, weights: Array | None = None
    ) -> Callable[[], _Rows] | None:
        if not len(steps := demos.steps[is_used[demos.steps]]):
            return None
        policy, rng = self.policy, self.context.rng
        maker = BatchMaker(policy, demos)
        sampler = sampler_for(maker, steps, rng, weights)

        def of_whole_policy() -> _Rows:
            batch = next(sampler.sample(_BATCH_SIZE))
            inputs = policy.inputs(batch.sensors, batch.earlier)
            return _Rows(inputs, batch.recurrent, batch.targets)

        def of_residual_actor() -> _Rows:
            chosen = rng.choice(steps, _BATCH_SIZE)
            inputs = self._residual_inputs[self._all_steps.searchsorted(chosen)]
            return _Rows(EncoderInputs(inputs, [], []), None, maker.batch(chosen).targets)

        return of_residual_actor if isinstance(policy, ResidualPolicy) else of_whole_policy

    @property
    def offline_updates_left(self) -> int:
        return max(self.context.settings.max_steps - self.steps, 0)

    def update_offline(self) -> None:
        assert self._any is not None
        parts = [(1.0, self._taught), (_PASSED_WEIGHT, self._passed)]
        labelled = [(weight, sample()) for weight, sample in parts if sample]
        unlabelled = [(_IMAGINED_WEIGHT, self._imagined(self._any()))]
        unlabelled += [(_RECORDED_WEIGHT, self._recorded())] if self._recorded else []
        sizes = [(weight, len(rows.targets.masks)) for weight, rows in (*labelled, *unlabelled)]
        weights = torch.cat([torch.full((size,), weight / size) for weight, size in sizes])
        rehearsed = self._rehearsed(_joined([rows for _, rows in unlabelled]))
        rows: _Rows = _joined([*(rows for _, rows in labelled), rehearsed])
        head, features = _head_and_features(self.policy, rows)
        loss = head.loss(features, rows.targets) @ weights.to(self.device)
        self.steps += 1
        decay = 0.5 + 0.5 * math.cos(math.pi * self.steps / self.context.settings.max_steps)
        self.optimizer.minimize(loss, self._rate * min(decay, self.steps / _WARM_UP))
        self.context.metrics.add({"Losses/Pretraining Loss": loss.detach()})

    @torch.no_grad()
    def _rehearsed(self, rows: _Rows) -> _Rows:
        vector, (widened, divisors) = rows.inputs.vector.clone(), self._widening
        as_before = vector[:, widened] * divisors
        vector[:, widened] = as_before.clamp(-NORMALIZED_LIMIT, NORMALIZED_LIMIT)
        seen = rows._replace(inputs=rows.inputs._replace(vector=vector))
        head, features = _head_and_features(self.anchor_policy, seen)
        return rows._replace(targets=head.own_targets(features, rows.targets.masks))

    def _imagined(self, rows: _Rows) -> _Rows:
        """With noise of up to the spread that the policy met in its training."""
        policy, vector = self.policy, rows.inputs.vector
        spread = vector.std(dim=0, correction=0).clamp_min(float(policy.normalizer.normalize))
        if isinstance(policy, ResidualPolicy):  # The frozen policy's action stays a valid one.
            spread[policy.residual.context_size :] = 0
        noise = torch.randn_like(vector) * torch.rand_like(vector[:, :1]) * spread
        vector, (widened, divisors) = vector + noise, self._widening
        # Half of them stay in the narrow range that it knew, where no new state may lie.
        vector[::2, widened] = torch.randn_like(vector[::2, widened]) / divisors
        return rows._replace(inputs=rows.inputs._replace(vector=vector))

    @property
    def _widening(self) -> tuple[Tensor, Tensor]:
        """The values that were scaled down for the corrections, and by how much."""
        divisors = self.anchor_policy.normalizer.scale / self.policy.normalizer.scale
        widened = (divisors > 1).nonzero()[:, 0]
        return widened, divisors[widened]

    def report(self) -> dict[str, Any]:
        return {"taught_steps": self.taught_steps}


def _joined(parts: list[Any]) -> Any:
    """Tensors end to end, in tuples and lists of the same form as each part."""
    if not isinstance(first := parts[0], tuple | list):
        return torch.cat(parts) if isinstance(first, Tensor) else first
    columns = [_joined(list(each)) for each in zip(*parts, strict=True)]
    return columns if isinstance(first, list) else type(first)(*columns)


def _head_and_features(policy: Policy, rows: _Rows) -> tuple[ActionHead | ResidualActor, Tensor]:
    if isinstance(policy, ResidualPolicy):
        return policy.residual, rows.inputs.vector
    return policy.head, policy.backbone(rows.inputs, rows.recurrent)[0]


def _uses_of_steps(demos: DemoDataset, is_cloned: Array) -> tuple[Array, Array, Array]:
    """Flags for the steps to imitate, the agent's own to repeat, and those to rehearse on."""
    recorded = demos.demos
    is_agent = recorded.acted_by == ActedBy.AGENT
    is_old = is_cloned & ~recorded.is_assisted[demos.episode_of_step]
    is_taught = np.zeros(recorded.steps, bool)
    is_taught[demos.steps] = ~is_old[demos.steps]
    doubted = _DOUBTED_REACTIONS * reaction_steps(recorded)
    is_bad = (np.array(recorded.marks) == Mark.BAD)[demos.episode_of_step]
    is_passed = is_agent & (steps_to_takeover(recorded) > doubted) & ~is_bad
    is_apart = ~_are_near(demos.as_stored(), is_taught)
    return is_taught, is_passed & is_apart, is_old & is_apart


def _are_near(demos: DemoDataset, is_taught: Array) -> Array:
    """Per step, whether its vector sensors are as at a taught step, whose action must win."""
    are_near, vectors = np.zeros(len(is_taught), bool), demos.vectors(demos.steps)
    if len(taught := np.flatnonzero(is_taught[demos.steps])) and vectors.size:
        points = (vectors - vectors.mean(axis=0)) / vectors.std(axis=0).clip(1e-6)
        _, distances = nearest(points, points[taught[:: len(taught) // _MAX_COMPARED + 1]])
        are_near[demos.steps] = distances[:, 0] < _NEAR
    return are_near
