"""Action chunks: several candidate plans for the next steps, of which one is played open-loop.

Only the candidate nearest to the demonstration learns from it (multiple choice learning), so the
candidates come to hold a person's different ways, and no average of them is ever played.
"""

from collections.abc import Mapping
from typing import Annotated, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from demotools.config.messages import problem
from demotools.config.values import Count, Fraction, NonNegative, Positive, PositiveCount
from demotools.errors import DemotoolsError
from demotools.policy.heads import dithering
from demotools.policy.heads.base import Action, ActionTargets
from demotools.policy.heads.keys import KeysHead, KeysSettings
from demotools.policy.layers import linear
from demotools.policy.onnx.graph import OnnxGraph
from demotools.spec import ActionSpec

_CHUNK, _CURSOR, _ERROR = "chunk", "cursor", "candidate_error"
_MIN_SCALE, _MIN_CORRECTION_UNIT = 1e-3, 0.05


class ChunkSettings(KeysSettings):
    horizon: Annotated[PositiveCount, Field(le=256)] = 16  # Steps that are predicted.
    n_action_steps: PositiveCount = 8  # Those of them that are played.
    candidates: Annotated[PositiveCount, Field(le=64)] = 8
    # So many leading features also enter a linear map, and the network learns what that leaves.
    # With a mouse, the next target is mostly where the pointer is now.
    linear_inputs: Count = 0
    ridge: Positive = 1e-3
    loser_weight: Fraction = 0.05  # Keeps the candidates that never win near the data.
    choice_weight: NonNegative = 0.1
    # The absolute error gives a median, which for brief taps is to do nothing.
    squared_error: bool = False

    @model_validator(mode="after")
    def _plays_what_it_predicts(self) -> Self:
        if self.n_action_steps > self.horizon:
            raise problem("n_action_steps is past the horizon. Lower it, or raise the horizon.")
        return self


class ChunkHead(KeysHead):
    """For the smooth continuous axes. Keys are still decided at each step, under their masks."""

    settings_type = ChunkSettings
    takes_smooth_axes = True

    linear_weight: Tensor
    linear_bias: Tensor
    residual_scale: Tensor
    placement: Tensor

    def __init__(self, settings: ChunkSettings, spec: ActionSpec, input_size: int) -> None:
        super().__init__(settings, spec, input_size)
        if not self.smooth_axes or settings.linear_inputs > input_size:
            raise DemotoolsError(
                "The action head `chunks` needs a continuous action without `levels`, and no more "
                f"`linear_inputs` than the {input_size} features. For keys alone, use `keys`."
            )
        self._settings, self.horizon = settings, settings.horizon
        self.n_action_steps = settings.n_action_steps
        axes, queued = len(self.smooth_axes), settings.n_action_steps - 1
        self._shape = settings.candidates, settings.horizon * axes
        self.plans = linear(input_size, self._shape[0] * self._shape[1], gain=0.5)
        self.candidate_logits = linear(input_size, settings.candidates, gain=0.1)
        self.register_buffer("linear_weight", torch.zeros(self._shape[1], settings.linear_inputs))
        self.register_buffer("linear_bias", torch.zeros(self._shape[1]))
        self.register_buffer("residual_scale", torch.ones(self._shape[1]))
        placement = torch.zeros(spec.continuous_size, axes)
        for column, axis in enumerate(self.smooth_axes):
            placement[axis, column] = 1
        self.register_buffer("placement", placement, persistent=False)
        # The cursor holds a 1 for each action that is still queued.
        self.state_sizes |= {_CHUNK: queued * axes, _CURSOR: queued, _ERROR: settings.candidates}

    def _linear(self, features: Tensor) -> Tensor:
        inputs = features[:, : self._settings.linear_inputs].detach()
        return torch.addmm(self.linear_bias, inputs, self.linear_weight.T)

    def _targets(self, targets: ActionTargets) -> Tensor:
        chunk = targets.continuous[:, None] if targets.chunk is None else targets.chunk
        has_keys = len(self.smooth_axes) < chunk.shape[2]
        return (chunk[:, :, self.smooth_axes] if has_keys else chunk).flatten(1)

    @torch.no_grad()
    def fit(self, features: Tensor, targets: ActionTargets) -> None:
        """Ridge regression, and the spread of what it leaves."""
        x, y = features[:, : self._settings.linear_inputs].double(), self._targets(targets).double()
        centered = x - x.mean(dim=0)
        penalty = self._settings.ridge * len(x) * torch.eye(x.shape[1], device=x.device)
        weight = torch.linalg.solve(centered.T @ centered + penalty, centered.T @ y)
        self.linear_weight.copy_(weight.T)
        self.linear_bias.copy_((y - x @ weight).mean(dim=0))
        self.residual_scale.copy_((y - x @ weight).std(dim=0, correction=0).clamp_min(_MIN_SCALE))

    def correction_unit(self) -> Tensor:
        """How far the demonstrator strays from the linear map, over the steps that are played."""
        unit, spreads = super().correction_unit(), self.residual_scale.view(self.horizon, -1).cpu()
        played = spreads[: self.n_action_steps].mean(dim=0)
        unit[self.smooth_axes] = played.clamp_min(_MIN_CORRECTION_UNIT)
        return unit

    def _errors(self, features: Tensor, targets: ActionTargets) -> tuple[Tensor, Tensor]:
        """The candidates' standardized residuals, and the mean error of each."""
        residuals = self.plans(features).unflatten(1, self._shape)
        wanted = (self._targets(targets) - self._linear(features)) / self.residual_scale
        errors = residuals - wanted[:, None]
        return residuals, (errors.square() if self._settings.squared_error else errors.abs()).mean(
            2
        )

    def loss(self, features: Tensor, targets: ActionTargets) -> Tensor:
        _, errors = self._errors(features, targets)
        best_errors, winners = errors.min(dim=1)
        choice = nn.functional.cross_entropy(
            self.candidate_logits(features), winners, reduction="none"
        )
        loss = best_errors.lerp(errors.mean(dim=1), self._settings.loser_weight)
        loss = loss + self._settings.choice_weight * choice
        if not self.branches.choices:
            return loss
        share = len(self.smooth_axes) / (self.spec.continuous_size + self.spec.discrete_size)
        return share * loss + super().loss(features, targets)

    def _plan(self, features: Tensor, residuals: Tensor, one_hot: Tensor) -> Tensor:
        chosen = (residuals * one_hot[:, :, None]).sum(dim=1)
        return (self._linear(features) + chosen * self.residual_scale).clamp(-1, 1)

    def _with_smooth(self, keys: Action[Tensor], plan: Tensor) -> Action[Tensor]:
        smooth = plan[:, : len(self.smooth_axes)] @ self.placement.T
        return Action(keys.continuous + smooth, keys.discrete)

    def predict(self, features: Tensor, targets: ActionTargets) -> Action[Tensor]:
        """The nearest candidate, since another valid way is no error."""
        residuals, errors = self._errors(features, targets)
        nearest = nn.functional.one_hot(errors.argmin(dim=1), self._shape[0])
        plan = self._plan(features, residuals, nearest)
        return self._with_smooth(super().predict(features, targets), plan)

    def own_targets(self, features: Tensor, masks: Tensor) -> ActionTargets:
        first = super().own_targets(features, masks)
        chosen, _ = dithering.choose(self.candidate_logits(features), features, False)
        plan = self._plan(features, self.plans(features).unflatten(1, self._shape), chosen)
        return first._replace(chunk=plan.unflatten(1, (self.horizon, -1)) @ self.placement.T)

    def sample(
        self, features: Tensor, masks: Tensor, state: Mapping[str, Tensor], deterministic: bool
    ) -> tuple[Action[Tensor], Mapping[str, Tensor]]:
        keys, changed = super().sample(features, masks, state, deterministic)
        chosen, error = dithering.choose(
            self.candidate_logits(features), state[_ERROR], deterministic
        )
        plan = self._plan(features, self.plans(features).unflatten(1, self._shape), chosen)
        if _CURSOR not in state:
            return self._with_smooth(keys, plan), {**changed, _ERROR: error}
        axes, cursor, pad = len(self.smooth_axes), state[_CURSOR], nn.functional.pad
        is_queued = cursor[:, :1] > 0
        plan = plan[:, : self._settings.n_action_steps * axes]
        plan = torch.where(is_queued, pad(state[_CHUNK], (0, axes)), plan)
        return self._with_smooth(keys, plan), {
            **changed,
            _CHUNK: plan[:, axes:],
            _CURSOR: torch.where(is_queued, pad(cursor[:, 1:], (0, 1)), 1),
            _ERROR: torch.where(is_queued, state[_ERROR], error),
        }

    def to_onnx(
        self,
        graph: OnnxGraph,
        features: str,
        masks: str,
        state: Mapping[str, str],
        deterministic: bool,
    ) -> tuple[Action[str], Mapping[str, str]]:
        keys, changed = super().to_onnx(graph, features, masks, state, deterministic)
        logits = graph.layer(self.candidate_logits, features)
        chosen, error = dithering.choose_to_onnx(graph, logits, state[_ERROR], self._shape[0])
        plan, of_plan = self._plan_to_onnx(graph, features, chosen), {_ERROR: error}
        axes, queued = len(self.smooth_axes), self._settings.n_action_steps - 1
        if queued:
            is_queued = graph.columns(state[_CURSOR], slice(0, 1))

            def unless_queued(new: str | float, old: str) -> str:
                kept = graph.op("Mul", old, is_queued)
                return graph.op("Add", kept, graph.op("Mul", new, graph.op("Sub", 1, is_queued)))

            def padded(value: str, first: int, size: int, zeros: int) -> str:
                kept = graph.columns(value, slice(first, size)) if size > first else ""
                return graph.concat(
                    [kept, graph.op("Mul", graph.columns(value, slice(0, zeros)), 0)]
                )

            plan = unless_queued(plan, padded(state[_CHUNK], 0, queued * axes, axes))
            of_plan = {
                _CHUNK: graph.columns(plan, slice(axes, (queued + 1) * axes)),
                _CURSOR: unless_queued(1.0, padded(state[_CURSOR], 1, queued, 1)),
                _ERROR: unless_queued(error, state[_ERROR]),
            }
        continuous = graph.dense(graph.columns(plan, slice(0, axes)), self.placement)
        if keys.continuous:
            continuous = graph.op("Add", continuous, keys.continuous)
        return Action(continuous, keys.discrete), {**changed, **of_plan}

    def _plan_to_onnx(self, graph: OnnxGraph, features: str, one_hot: str) -> str:
        """Only the steps that are played."""
        op, count = graph.op, self._shape[0]
        size = self._settings.n_action_steps * len(self.smooth_axes)
        weight, bias = (
            each.unflatten(0, self._shape)[:, :size].flatten(0, 1)
            for each in (self.plans.weight, self.plans.bias)
        )
        residuals = graph.reshape(graph.dense(features, weight, bias), count, size)
        kept = op("Mul", residuals, graph.reshape(one_hot, count, 1))
        plan = op("Mul", op("ReduceSum", kept, axes=[1], keepdims=0), self.residual_scale[:size])
        plan = op("Add", plan, self.linear_bias[:size])
        if inputs := self._settings.linear_inputs:
            leading = graph.columns(features, slice(0, inputs))
            plan = op("Add", plan, graph.dense(leading, self.linear_weight[:size]))
        return graph.clip(plan, -1, 1)
