"""The network that acts: frozen camera encoders, a normalizer, a backbone and an action head.

`step` and `to_onnx` take the agent's sensors. The other methods serve training, and take them as
`cameras` encodes them.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, Generic, NamedTuple, Self

import torch
from torch import Tensor, nn

from demotools import plugins
from demotools.errors import DemotoolsError
from demotools.policy.backbone import Backbone
from demotools.policy.cameras import FrozenCameras
from demotools.policy.config import DEFAULT_ENCODER, PolicyConfig
from demotools.policy.episode_start import guarded_state, guarded_state_to_onnx
from demotools.policy.heads.base import Action, ActionDistribution, ActionHead, DistributionHead
from demotools.policy.heads.gaussian import GaussianHead
from demotools.policy.heads.squashing import Tanh
from demotools.policy.history import ObservationHistory
from demotools.policy.normalizer import EncoderInputs, Normalizer, Value
from demotools.policy.onnx.graph import OnnxGraph
from demotools.policy.recurrent import RecurrentState
from demotools.policy.registry import look_up, with_defaults
from demotools.policy.state import BLANK_FLAG, HISTORY, LSTM, StateLayout
from demotools.spec import ActionBounds, BehaviorSpec, ObservationSpec, Runtime


class Observation(NamedTuple, Generic[Value]):
    sensors: Sequence[Value]  # One [N, ...] each. Images may be uint8.
    action_masks: Value  # [N, sum of branches], True = allowed.


class GraphStep(NamedTuple):
    """The names of one step's results in an ONNX graph."""

    action: Action[str]
    next_state: str
    head_inputs: str  # What `Policy.distribution` takes.


class Policy(nn.Module):
    is_seen: Tensor

    def __init__(
        self, spec: BehaviorSpec, config: PolicyConfig, action_bounds: ActionBounds | None = None
    ) -> None:
        super().__init__()
        _require_learnable(spec)
        resolved = {
            "encoder": with_defaults(plugins.ENCODERS, config.encoder),
            "action_head": with_defaults(plugins.ACTION_HEADS, config.action_head),
        }
        self.spec, self.config = spec, config.model_copy(update=resolved)
        self.action_bounds = action_bounds
        self.unity_runtime: Runtime | None = None  # If the link or the demos revealed it.
        # Checksums of the episodes that it has learned from. None: unknown, so it may be any.
        self.cloned_episodes: set[int] | None = set()
        self.evidence: Any = None  # For a clone's verdict. Any further training drops it.

        self.cameras = FrozenCameras(spec, config.frozen_cameras)
        self.encoded_spec = spec = self.cameras.encoded_spec
        self.normalizer = Normalizer(
            spec,
            config.network.normalize,
            config.encoder.type == DEFAULT_ENCODER.type,
            config.new_values,
        )
        size, self.history, encoded = spec.vector_size, None, spec
        if config.history and size:
            self.history = ObservationHistory(size, config.history)
            changes = ObservationSpec((self.history.output_size,), HISTORY)
            encoded = replace(spec, observation_specs=(*spec.observation_specs, changes))
        self.register_buffer("is_seen", _seen_values(size, config), persistent=False)
        self.backbone = Backbone(encoded, config.network, config.encoder)
        head_type, settings = look_up(plugins.ACTION_HEADS, config.action_head)
        self.head: ActionHead = head_type(settings, spec.action_spec, self.backbone.output_size)
        self.state_layout = self._layout_with({})

    def _layout_with(self, more: Mapping[str, int]) -> StateLayout:
        history = self.history.state_size if self.history else 0
        sizes = {HISTORY: history, **self.head.state_sizes, **more}
        # An LSTM alone keeps the `memory_size` that ML-Agents would export.
        return StateLayout({LSTM: self.lstm_size, **sizes, BLANK_FLAG: any(sizes.values())})

    @property
    def has_log_probs(self) -> bool:
        """PPO needs them."""
        return isinstance(self.head, DistributionHead)

    @property
    def samples_through_tanh(self) -> bool:
        """SAC needs that."""
        return isinstance(self.head, GaussianHead) and isinstance(self.head.squash, Tanh)

    @property
    def device(self) -> torch.device:
        return self.normalizer.shift.device

    @property
    def lstm_size(self) -> int:
        return self.config.network.memory_size

    def inputs(self, sensors: Sequence[Tensor], earlier: Tensor | None) -> EncoderInputs[Tensor]:
        """`earlier` holds the raw vectors of the steps before, for a policy with history."""
        inputs = self.normalizer(sensors)
        if not self.config.changes_inputs:
            return inputs
        parts = [inputs.vector]
        if self.history:
            parts.append(self.history(self.normalizer.joined_vectors(sensors), earlier))
        return inputs._replace(vector=torch.cat(parts, dim=1) * self.is_seen)

    def features(self, sensors: Sequence[Tensor], recurrent: RecurrentState | None) -> Tensor:
        """For RL, where rows may form sequences."""
        return self.backbone(self.inputs(sensors, None), recurrent)[0]

    def forward(
        self,
        sensors: Sequence[Tensor],
        masks: Tensor,
        recurrent: RecurrentState | None = None,
        residual_inputs: Tensor | None = None,
    ) -> ActionDistribution:
        """For RL. The arguments are those of `PolicyInputs`."""
        return self.head(self.features(sensors, recurrent), masks)

    def distribution(self, head_inputs: Tensor, masks: Tensor) -> ActionDistribution:
        return self.head(head_inputs, masks)

    @property
    def has_only_lstm_state(self) -> bool:
        return list(self.state_layout.slices) == [LSTM]

    def update_normalizer(self, sensors: list[Tensor]) -> None:
        self.normalizer.update(sensors)

    def limit_action_noise(self, limit: float) -> None:
        if (noise := self.head.action_noise) is not None:
            self.head.set_action_noise(noise.clamp_max(limit))

    def without_cameras(self) -> Self:
        """A copy that acts on encoded sensors."""
        copy = deepcopy(self)
        copy.spec, copy.cameras = self.encoded_spec, FrozenCameras(self.encoded_spec, [])
        copy.config = self.config.model_copy(update={"frozen_cameras": []})
        return copy

    def initial_state(self, agents: int) -> Tensor:
        return torch.zeros(agents, self.state_layout.size, device=self.device)

    def step(
        self, observation: Observation[Tensor], state: Tensor, deterministic: bool = False
    ) -> tuple[Action[Tensor], Tensor]:
        """One decision of each of N agents, and their states for the next."""
        action, _, _, state = self._head_step(observation, state, deterministic)
        return action, state

    def _head_step(
        self,
        observation: Observation[Tensor],
        state: Tensor,
        deterministic: bool,
        are_encoded: bool = False,
    ) -> tuple[Action[Tensor], Tensor, Tensor, Tensor]:
        """The head's action, the encoder's vector input, the features, and the next state."""
        layout, (sensors, masks), earlier = self.state_layout, observation, None
        changed = {}
        if flag := layout.slices.get(BLANK_FLAG):
            state, changed[BLANK_FLAG] = guarded_state(sensors, state, flag)
        sensors = sensors if are_encoded else self.cameras(sensors)
        parts = layout.split(state)
        if self.history:
            vector = self.normalizer.joined_vectors(sensors)
            earlier, changed[HISTORY] = self.history.step(vector, parts[HISTORY])
        recurrent = RecurrentState(parts[LSTM]) if self.lstm_size else None
        inputs = self.inputs(sensors, earlier)
        features, changed[LSTM] = self.backbone(inputs, recurrent)
        action, of_head = self.head.sample(features, masks, parts, deterministic)
        next_state = layout.join({**parts, **changed, **of_head}) if layout.size else state
        return action, inputs.vector, features, next_state

    def to_onnx(
        self, graph: OnnxGraph, observation: Observation[str], state: str, deterministic: bool
    ) -> GraphStep:
        action, _, features, slices = self._head_to_onnx(graph, observation, state, deterministic)
        return GraphStep(action, self.state_layout.join_onnx(graph, slices), features)

    def _head_to_onnx(
        self, graph: OnnxGraph, observation: Observation[str], state: str, deterministic: bool
    ) -> tuple[Action[str], str, str, dict[str, str]]:
        """As `_head_step`, with the next state in slices."""
        layout, (sensors, masks), changes = self.state_layout, observation, ""
        changed = {}
        if flag := layout.slices.get(BLANK_FLAG):
            state, changed[BLANK_FLAG] = guarded_state_to_onnx(
                graph, self.spec, sensors, state, graph.columns(state, flag)
            )
        sensors, parts = self.cameras.to_onnx(graph, sensors), layout.split_onnx(graph, state)
        if self.history:
            vector = self.normalizer.joined_vectors_to_onnx(graph, sensors)
            changes, changed[HISTORY] = self.history.to_onnx(graph, vector, parts[HISTORY])
        inputs = self.normalizer.to_onnx(graph, sensors)
        vector = graph.concat([inputs.vector, changes])
        if self.config.ignored_values:
            vector = graph.op("Mul", vector, self.is_seen)
        inputs = inputs._replace(vector=vector)
        features, changed[LSTM] = self.backbone.to_onnx(graph, inputs, parts.get(LSTM, ""))
        action, of_head = self.head.to_onnx(graph, features, masks, parts, deterministic)
        return action, vector, features, {**parts, **changed, **of_head}


def _seen_values(size: int, config: PolicyConfig) -> Tensor:
    """1 for each of the encoder's vector inputs, or 0 for an ignored value and its history."""
    if (last := max(config.ignored_values, default=-1)) >= size:
        raise DemotoolsError(
            f"policy.ignored_values has {last}, but the vector sensors have {size} values. "
            "Count them from 0."
        )
    is_seen = torch.ones(1 + config.history, size)
    for index in config.ignored_values:
        is_seen[:, index] = 0
    return is_seen.view(-1)


def copy_of_weights(policy: Policy) -> Mapping[str, Tensor]:
    return {name: value.to("cpu", copy=True) for name, value in policy.state_dict().items()}


def _require_learnable(spec: BehaviorSpec) -> None:
    if not sum(sensor.size for sensor in spec.observation_specs):
        raise DemotoolsError("The agent has no observations to learn from. Give it a sensor.")
    if not spec.action_spec.continuous_size + spec.action_spec.discrete_size:
        raise DemotoolsError("The agent has no actions to learn.")
