"""What an action head must offer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, NamedTuple

import torch
from torch import Tensor, nn

from demotools.config.values import Settings
from demotools.errors import NotExportableError
from demotools.policy.normalizer import Value
from demotools.policy.onnx.graph import OnnxGraph
from demotools.spec import ActionSpec


class Action(NamedTuple, Generic[Value]):
    """A part that the agent lacks has width 0, or in ONNX any name."""

    continuous: Value  # [N, C], in [-1, 1]
    discrete: Value  # [N, branches], int64
    raw_continuous: Value | None = None  # The sample before squashing, if that differs.
    log_prob: Value | None = None  # [N, K], from a distribution.


class ActionTargets(NamedTuple):
    """What a demonstrator did."""

    continuous: Tensor  # [N, C], in [-1, 1]
    discrete: Tensor  # [N, branches]; -1 where the choice cannot be learned.
    masks: Tensor  # [N, sum of branches], True = allowed.
    chunk: Tensor | None = None  # [N, horizon, C], for a head whose horizon is above 1.


class ActionHead(nn.Module):
    """Turns features into actions. One that is no `DistributionHead` can only be cloned."""

    settings_type: ClassVar[type[Settings]] = Settings

    def __init__(self, settings: Any, spec: ActionSpec, input_size: int) -> None:
        super().__init__()
        self.state_sizes: dict[str, int] = {}  # Its slices of the policy's state.
        self.horizon = 1  # The steps of continuous actions that its loss wants to see.
        self.n_action_steps = 1  # The steps for which it follows one plan.
        self._continuous_size = spec.continuous_size

    def fit(self, features: Tensor, targets: ActionTargets) -> None:
        """Take statistics from a sample of the demonstrations, before the first update."""

    def loss(self, features: Tensor, targets: ActionTargets) -> Tensor:
        """The cloning loss of each row: [N]."""
        raise NotImplementedError

    def sample(
        self, features: Tensor, masks: Tensor, state: Mapping[str, Tensor], deterministic: bool
    ) -> tuple[Action[Tensor], Mapping[str, Tensor]]:
        """The action, and the slices of the state that it changes."""
        raise NotImplementedError

    def to_onnx(
        self,
        graph: OnnxGraph,
        features: str,
        masks: str,
        state: Mapping[str, str],
        deterministic: bool,
    ) -> tuple[Action[str], Mapping[str, str]]:
        """The same as `sample`, in an ONNX graph."""
        raise NotExportableError(f"the action head {type(self).__name__} has no `to_onnx`")

    def predict(self, features: Tensor, targets: ActionTargets) -> Action[Tensor]:
        """The action that validation compares with `targets`."""
        return self.sample(features, targets.masks, self._blank_state(features), True)[0]

    def _blank_state(self, features: Tensor) -> dict[str, Tensor]:
        sizes = self.state_sizes.items()
        return {name: features.new_zeros(len(features), size) for name, size in sizes if size}

    def own_targets(self, features: Tensor, masks: Tensor) -> ActionTargets:
        """Targets under which `loss` teaches another head to act as this one does."""
        state = self._blank_state(features)
        action, _ = self.sample(features, masks, state, isinstance(self, DistributionHead))
        return ActionTargets(action.continuous, action.discrete, masks)

    def correction_unit(self) -> Tensor:
        """Per continuous action, how large a change is worth trying when RL fine-tunes it."""
        return torch.full((self._continuous_size,), 0.25)

    @property
    def action_noise(self) -> Tensor | None:
        """Each continuous action's spread, in [-1, 1] units, if that is a constant to be set."""
        return None

    def set_action_noise(self, std: Tensor) -> None:
        """Only a head that has such a spread need do anything."""


class ActionDistribution(ABC):
    @abstractmethod
    def sample(self) -> Action[Tensor]: ...

    @abstractmethod
    def mode(self) -> Action[Tensor]: ...

    @abstractmethod
    def log_prob(self, raw_continuous: Tensor, discrete: Tensor) -> Tensor:
        """[N, K], for K independent parts. PPO clips the ratio of each by itself."""

    @abstractmethod
    def entropy(self) -> Tensor:
        """[N], for PPO's entropy bonus."""

    @abstractmethod
    def divergence(self, other: Any) -> Tensor:
        """[N]: how far it has moved from `other`, which the same kind of head gave."""


class DistributionHead(ActionHead):
    """A head with log-probabilities, which PPO can train."""

    def forward(self, features: Tensor, masks: Tensor) -> ActionDistribution:
        raise NotImplementedError

    def sample(
        self, features: Tensor, masks: Tensor, state: Mapping[str, Tensor], deterministic: bool
    ) -> tuple[Action[Tensor], Mapping[str, Tensor]]:
        distribution: ActionDistribution = self(features, masks)
        if deterministic:
            return distribution.mode(), {}
        continuous, discrete, raw, _ = distribution.sample()
        raw = continuous if raw is None else raw
        return Action(continuous, discrete, raw, distribution.log_prob(raw, discrete)), {}
