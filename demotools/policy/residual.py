"""A frozen policy inside a residual actor, which RL trains to correct its actions."""

import torch
from torch import Tensor

from demotools.policy.config import PolicyConfig, ResidualConfig
from demotools.policy.heads.base import Action, ActionDistribution
from demotools.policy.onnx.graph import OnnxGraph
from demotools.policy.policy import GraphStep, Observation, Policy
from demotools.policy.recurrent import RecurrentState
from demotools.policy.residual_actor import ResidualActor
from demotools.spec import ActionBounds, BehaviorSpec


class ResidualPolicy(Policy):
    """The frozen policy's weights keep their names, so one file format serves both kinds."""

    def __init__(
        self, spec: BehaviorSpec, config: PolicyConfig, action_bounds: ActionBounds | None = None
    ) -> None:
        super().__init__(spec, config, action_bounds)
        assert config.residual is not None
        self.requires_grad_(False)
        # Plain vectors tell the actor everything, and features would only slow it.
        encoded = self.encoded_spec
        is_plain = encoded.vector_size == sum(sensor.size for sensor in encoded.observation_specs)
        self.shares_features = not is_plain or self.lstm_size > 0
        context_size = len(self.is_seen) + self.shares_features * self.backbone.output_size
        self.residual = ResidualActor(config.residual, spec.action_spec, context_size)
        self.state_layout = self._layout_with(self.residual.state_sizes)

    @staticmethod
    def around(policy: Policy, residual: ResidualConfig, sampled_export: bool) -> "ResidualPolicy":
        """A copy with the same deterministic actions. An existing residual actor is kept."""
        changes = {"residual": residual, "sampled_export": sampled_export}
        config = policy.config.model_copy(update=changes)
        wrapped = ResidualPolicy(policy.spec, config, policy.action_bounds)
        untrained = wrapped.state_dict() | {"residual.unit": policy.head.correction_unit()}
        wrapped.load_state_dict(untrained | policy.state_dict())
        wrapped.cloned_episodes = policy.cloned_episodes
        return wrapped

    @property
    def has_log_probs(self) -> bool:
        return True

    @property
    def samples_through_tanh(self) -> bool:
        return True

    def forward(
        self,
        sensors: object,
        masks: Tensor,
        recurrent: RecurrentState | None = None,
        residual_inputs: Tensor | None = None,
    ) -> ActionDistribution:
        return self.residual(residual_inputs, masks)

    def distribution(self, head_inputs: Tensor, masks: Tensor) -> ActionDistribution:
        return self.residual(head_inputs, masks)

    def update_normalizer(self, sensors: list[Tensor]) -> None:
        self.normalizer.update(sensors, only_new_values=True)

    def limit_action_noise(self, limit: float) -> None:
        """The frozen policy acts deterministically, so its noise has no effect."""

    def step(
        self, observation: Observation[Tensor], state: Tensor, deterministic: bool = False
    ) -> tuple[Action[Tensor], Tensor]:
        inputs, state = self.frozen_step(observation, state)
        slices = self.state_layout.split(state)
        action, changed = self.residual.sample(
            inputs, observation.action_masks, slices, deterministic
        )
        return action, self.state_layout.join({**slices, **changed}) if changed else state

    def frozen_step(
        self, observation: Observation[Tensor], state: Tensor, are_encoded: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The residual actor's inputs, and the state after the frozen policy's step."""
        action, context, features, state = self._head_step(observation, state, True, are_encoded)
        context = torch.cat([context, features], dim=1) if self.shares_features else context
        return self.residual.inputs(context, action), state

    def to_onnx(
        self, graph: OnnxGraph, observation: Observation[str], state: str, deterministic: bool
    ) -> GraphStep:
        base, vector, features, slices = self._head_to_onnx(graph, observation, state, True)
        context = graph.concat([vector, features if self.shares_features else ""])
        inputs = self.residual.inputs_to_onnx(graph, context, base)
        action, changed = self.residual.to_onnx(
            graph, inputs, observation.action_masks, slices, deterministic
        )
        return GraphStep(action, self.state_layout.join_onnx(graph, {**slices, **changed}), inputs)


def build_policy(
    spec: BehaviorSpec, config: PolicyConfig, action_bounds: ActionBounds | None = None
) -> Policy:
    """An untrained policy of the kind that `config` describes."""
    return (ResidualPolicy if config.residual else Policy)(spec, config, action_bounds)
