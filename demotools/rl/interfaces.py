"""What the training loop asks of a trainer, and how reward signals and BC join one.

All of them are torch modules, and a checkpoint's resume state is the trainer's `state_dict()`. So
whatever they keep in parameters, buffers and submodules is saved without further code.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from demotools.config.behavior import BehaviorSettings
from demotools.config.rewards import RewardSettings
from demotools.config.values import DemoPath, Settings
from demotools.policy.heads.squashing import SquashName
from demotools.policy.policy import Policy
from demotools.policy.residual import ResidualPolicy
from demotools.rl.batch import Batch, Transitions
from demotools.rl.demonstrations import DemoDataset
from demotools.rl.metrics import Metrics, MetricsLogger

if TYPE_CHECKING:
    from demotools.rl.rewards.signals import RewardSignals

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class TrainingContext:
    settings: BehaviorSettings
    policy: Policy
    rng: np.random.Generator
    demos: Callable[[DemoPath], DemoDataset]  # As `policy.encoded_spec` has them.
    policy_is_trained: bool = False  # It came from an earlier run.
    metrics: MetricsLogger = field(default_factory=MetricsLogger)
    signals: "RewardSignals | None" = None  # From the reward stage, if the trainer uses rewards.

    @property
    def reward_signals(self) -> "RewardSignals":
        assert self.signals is not None, "the reward stage comes before the trainer"
        return self.signals

    def hyperparameters(self, kind: type[S]) -> S:
        assert isinstance(self.settings.hyperparameters, kind)
        return self.settings.hyperparameters


class RewardSignal(nn.Module):
    """Built as `Signal(settings, context)`, from the entry points `demotools.reward_signals`."""

    settings_type: ClassVar[type[RewardSettings]] = RewardSettings
    # Novelty is paid before the signal learns from a step, and its value runs on past endings:
    # being always positive, it would otherwise be a survival bonus.
    pays_for_novelty: ClassVar[bool] = False

    def __init__(self, settings: RewardSettings, context: TrainingContext) -> None:
        super().__init__()

    def rewards(self, batch: Batch) -> Tensor:
        """One reward per step, before `strength`."""
        raise NotImplementedError

    def update(self, batch: Batch) -> Metrics:
        """Learn from a minibatch of the policy's steps, and return metrics for the log."""
        return {}


class ArrivalJudge(Protocol):
    def arrivals(self, sensors: list[Tensor], terminated: Tensor) -> tuple[Tensor, Tensor]:
        """Per step, whether it has arrived, and its progress from 0 to 1."""

    def buffers(self) -> Iterator[Tensor]: ...


class GoalSignal(RewardSignal):
    """A signal that knows the goal, and so can score an agent that the task does not."""

    demos: DemoDataset

    @property
    def judge(self) -> ArrivalJudge:
        """It holds no recordings, so that it can be sent to a worker."""
        raise NotImplementedError


class AuxiliaryUpdate(Protocol):
    """Trains the policy beside RL. Built as `Update(settings, context)`."""

    @property
    def pretraining_left(self) -> int: ...

    def pretrain(self) -> Metrics:
        """Make one update, before the first environment step."""

    def update(self, step: int, epochs: int = 1, minibatches: int | None = None) -> Metrics:
        """Follow an RL update of `epochs` epochs. `minibatches` limits each epoch's length."""


class Stateful(nn.Module):
    """A module that also saves the plain attributes named in `saved`."""

    saved: ClassVar[tuple[str, ...]] = ()

    def get_extra_state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.saved}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        for name in self.saved:
            setattr(self, name, state[name])


class Trainer(Stateful):
    """Built as `Trainer(context)`, from the entry points `demotools.trainers`."""

    squash: ClassVar[SquashName] = "clip"  # For the Gaussian head.
    saved: ClassVar[tuple[str, ...]] = ("steps",)
    takes_residual_actor: ClassVar[bool] = False  # For a trained policy that it cannot train.
    needs_trained_policy: ClassVar[bool] = False
    uses_reward_signals: ClassVar[bool] = False  # Its context then has `signals`.
    is_on_policy: ClassVar[bool] = False
    learns_from_groups: ClassVar[bool] = False  # Its transitions then come with `groups`.

    def __init__(self, context: TrainingContext) -> None:
        super().__init__()
        self.context = context
        self.policy = context.policy
        self.steps = 0  # Towards `max_steps`.

    @classmethod
    def can_train(cls, policy: Policy) -> bool:
        if isinstance(policy, ResidualPolicy):
            return cls.takes_residual_actor
        return not policy.config.changes_inputs

    @classmethod
    def min_initial_noise(cls, hyperparameters: Any) -> float:
        """The least action noise that it needs in a clone, to explore."""
        return 0.0

    @classmethod
    def max_hold_steps(cls, hyperparameters: Any) -> int:
        """For how many steps in a row a residual actor may hold one correction."""
        return 1

    @property
    def policy_version(self) -> int:
        """Grows whenever the policy changes. Each transition carries that of the one that acted."""
        return self.steps

    @property
    def device(self) -> torch.device:
        return self.policy.device

    @property
    def goal_signal(self) -> GoalSignal | None:
        """The signal by which its policy is scored, in place of the task's reward."""
        signals = self.context.signals
        return signals.goal if signals else None

    @property
    def skipped_steps(self) -> int:
        """Those of `max_steps` that it leaves out, since its progress has stopped."""
        return 0

    @property
    def offline_updates_left(self) -> int:
        """The updates that need no environment. The loop makes these first."""
        return 0

    def update_offline(self) -> None:
        raise NotImplementedError

    def continue_from(self, steps: int) -> None:
        """`steps` is the number of steps that an imported policy was already trained for."""
        self.steps = steps

    def report(self) -> dict[str, Any]:
        """What to tell the user at the end."""
        return {}


class OnlineTrainer(Trainer):
    @property
    def starting_policy(self) -> Policy | None:
        """The trained policy as RL found it, if the trainer keeps a copy."""
        return None

    @property
    def steps_until_update(self) -> int | None:
        """How many steps it can wait for. None: it learns all the time."""
        return None

    @property
    def max_stale_steps(self) -> int:
        """How many steps in a row may come from weights that it has since updated."""
        return 1

    def learn(self, transitions: Transitions) -> None:
        """Take in the policy's newest steps, and update if that is due."""
        raise NotImplementedError
