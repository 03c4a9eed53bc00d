"""Keyboard-like actions: discrete branches, and continuous axes that take only a few values."""

from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from demotools.config.values import Positive, Settings
from demotools.errors import DemotoolsError
from demotools.policy.categorical import Branches, MultiCategorical
from demotools.policy.heads import dithering
from demotools.policy.heads.base import Action, ActionHead, ActionTargets
from demotools.policy.layers import linear
from demotools.policy.onnx.graph import OnnxGraph
from demotools.spec import ActionSpec

_ERROR = "key_error"

Levels = Annotated[list[Annotated[float, Field(ge=-1, le=1)]], Field(min_length=1, max_length=64)]


class KeysSettings(Settings):
    levels: list[Levels | None] = Field(default_factory=list)  # For each continuous action.
    temperature: Positive = 1.0


class KeysHead(ActionHead):
    """One categorical distribution per axis and branch, played by dithering."""

    settings_type: ClassVar[type[Settings]] = KeysSettings
    takes_smooth_axes: ClassVar[bool] = False

    level_values: Tensor

    def __init__(self, settings: KeysSettings, spec: ActionSpec, input_size: int) -> None:
        super().__init__(settings, spec, input_size)
        given = settings.levels or [None] * spec.continuous_size
        self.spec, self._temperature = spec, settings.temperature
        self._levels = {axis: values for axis, values in enumerate(given) if values}
        self.smooth_axes = [axis for axis, values in enumerate(given) if not values]
        if len(given) != spec.continuous_size or (self.smooth_axes and not self.takes_smooth_axes):
            raise DemotoolsError(
                f"policy.action_head.levels needs the values of each of the {spec.continuous_size} "
                "continuous actions. For one that takes any value, use `type: chunks` and null."
            )
        sizes = [len(values) for values in self._levels.values()]
        self.branches = Branches(ActionSpec(0, (*sizes, *spec.discrete_branches)))
        self.logits = (
            linear(input_size, self.branches.choices, 0.1) if self.branches.choices else None
        )
        self.state_sizes = {_ERROR: self.branches.choices}
        # From the one-hot levels to the continuous actions.
        values = torch.zeros(spec.continuous_size, sum(sizes))
        for (axis, levels), columns in zip(
            self._levels.items(), self.branches.slices, strict=False
        ):
            values[axis, columns] = torch.tensor(levels)
        self.register_buffer("level_values", values, persistent=False)

    def _choices(self, features: Tensor, masks: Tensor) -> MultiCategorical:
        logits = features[:, :0] if self.logits is None else self.logits(features)
        masks = nn.functional.pad(masks, (self.level_values.shape[1], 0), value=True)
        return MultiCategorical(logits, masks, self.branches)

    def _action(self, one_hot: Tensor) -> Action[Tensor]:
        continuous = one_hot[:, : self.level_values.shape[1]] @ self.level_values.T
        return Action(continuous, self.branches.argmax(one_hot)[:, len(self._levels) :])

    def correction_unit(self) -> Tensor:
        unit = super().correction_unit()
        for axis, values in self._levels.items():
            unit[axis] = max((max(values) - min(values)) / 3, float(unit[axis]))
        return unit

    def loss(self, features: Tensor, targets: ActionTargets) -> Tensor:
        nearest = [
            (targets.continuous[:, axis, None] - self.level_values[axis, branch])
            .abs()
            .argmin(1, True)
            for axis, branch in zip(self._levels, self.branches.slices, strict=False)
        ]
        labels = torch.cat([*nearest, targets.discrete], dim=1)
        total = self._choices(features, targets.masks).cross_entropy(labels)
        return total / (self.spec.continuous_size + self.spec.discrete_size)

    def predict(self, features: Tensor, targets: ActionTargets) -> Action[Tensor]:
        return self._action(self.branches.one_hot(self._choices(features, targets.masks).mode()))

    def sample(
        self, features: Tensor, masks: Tensor, state: Mapping[str, Tensor], deterministic: bool
    ) -> tuple[Action[Tensor], Mapping[str, Tensor]]:
        logits = self._choices(features, masks).logits / self._temperature
        if not self.branches.choices:
            return self._action(logits), {}
        results = [
            dithering.choose(logits[:, branch], state[_ERROR][:, branch], deterministic)
            for branch in self.branches.slices
        ]
        one_hot, error = (torch.cat(parts, dim=1) for parts in zip(*results, strict=True))
        return self._action(one_hot), {_ERROR: error}

    def to_onnx(
        self,
        graph: OnnxGraph,
        features: str,
        masks: str,
        state: Mapping[str, str],
        deterministic: bool,
    ) -> tuple[Action[str], Mapping[str, str]]:
        if self.logits is None:
            return Action("", ""), {}
        logits = graph.op("Div", graph.layer(self.logits, features), self._temperature)
        free, axes = self.level_values.shape[1], len(self._levels)
        if free:
            ones = graph.op("Add", graph.op("Mul", graph.columns(logits, slice(0, free)), 0), 1)
            masks = graph.concat([ones, masks])
        masked = self.branches.masked_to_onnx(graph, logits, masks)
        results = [
            dithering.choose_to_onnx(
                graph, each, graph.columns(state[_ERROR], branch), branch.stop - branch.start
            )
            for each, branch in zip(masked, self.branches.slices, strict=True)
        ]
        one_hots: Sequence[str]
        one_hots, errors = zip(*results, strict=True)
        continuous = graph.dense(graph.concat(one_hots[:axes]), self.level_values) if axes else ""
        discrete = graph.concat([graph.argmax(each) for each in one_hots[axes:]])
        return Action(continuous, discrete), {_ERROR: graph.concat(errors)}
