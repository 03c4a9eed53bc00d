"""How far a state has come toward the way that good takes end. It is fitted only once."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from demotools.data.assessment.goals import Goals
from demotools.episode import Ending, Mark
from demotools.policy.layers import MLP, linear
from demotools.rl.batch import flattened
from demotools.rl.demonstrations import DemoDataset
from demotools.rl.optimizer import Optimizer
from demotools.training.training import offline_updates

_UNITS, _UPDATES, _BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY, _NOISE = (
    64,
    2000,
    256,
    3e-3,
    0.05,
    0.1,
)
_START_LOG_PROGRESS = -2.5  # At the start of a good take of the usual length.
_ENDINGS, _LANDMARKS, _MAX_STEPS, _LIMIT = 128, 512, 100_000, 10.0
_ALIKE = 0.3  # Of the usual gap from a state to the nearest good ending.
_AGREED = 0.3  # A value's spread among the good endings, as a share of that among all steps.
_GOAL_SHARE, _MIN_GOAL_GAP, _MIN_AGREEING = 0.7, 0.02, 3
_FAR = 2.0  # Times the distance within which nearly every step has a landmark of another take.
# Shares of the progress at a good ending: where an ending starts and stops gaining in worth, and
# where a take that the game does not end has arrived.
_ENDING_PROGRESS, _ARRIVAL_PROGRESS = (0.2, 0.5), 0.75


class ProgressModel(nn.Module):
    mean: Tensor
    scale: Tensor
    endings: Tensor
    ending_gap: Tensor
    ending_progress: Tensor
    goal: Tensor
    goal_weights: Tensor  # Scaled so that the usual good ending lies at a distance of a half.
    goal_share: Tensor
    landmarks: Tensor
    far: Tensor
    needs_ending: Tensor  # The game ended the good takes.

    def __init__(self, size: int) -> None:
        super().__init__()
        self.network = nn.Sequential(MLP(size, _UNITS, 2, "relu"), linear(_UNITS, 1))
        shapes = {
            **dict.fromkeys(["mean", "scale", "goal", "goal_weights"], (size,)),
            **dict.fromkeys(["ending_gap", "ending_progress", "far", "needs_ending"], ()),
            "goal_share": (),
            "endings": (_ENDINGS, size),
            "landmarks": (_LANDMARKS, size),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.ones(shape))

    def states(self, sensors: list[Tensor]) -> Tensor:
        """All sensors as one standardized vector."""
        return ((flattened(sensors) - self.mean) * self.scale).nan_to_num().clamp(-_LIMIT, _LIMIT)

    def progress(self, states: Tensor) -> Tensor:
        """From 0 to 1. It fades to 0 far from all recordings, where the network only guesses."""
        return self.network(states)[:, 0].sigmoid() * self._familiarity(states)

    def _familiarity(self, states: Tensor) -> Tensor:
        return (2 - torch.cdist(states, self.landmarks).amin(dim=1) / self.far).clamp(0, 1)

    def step_worth(self, states: Tensor) -> Tensor:
        """From 0 to 1: progress, and closeness to the goal in the values that all endings share.

        The network tells the way, but is flat near the goal, where people slow down and stop.
        """
        closeness = 1 / (1 + (states - self.goal).abs() @ self.goal_weights)
        worth = self.network(states)[:, 0].sigmoid().lerp(closeness, self.goal_share)
        return worth * self._familiarity(states)

    def ending_worth(self, states: Tensor, progress: Tensor) -> Tensor:
        """From 0 to 1: how like a good take's last step an episode's last step is."""
        likeness = (2 - _gaps(states, self.endings).amin(dim=1) / self.ending_gap).clamp(0, 1)
        low, high = _ENDING_PROGRESS
        return likeness * ((progress / self.ending_progress - low) / (high - low)).clamp(0, 1)

    @torch.no_grad()
    def arrivals(self, sensors: list[Tensor], terminated: Tensor) -> tuple[Tensor, Tensor]:
        """Per step, whether it has arrived, and its worth."""
        progress = self.progress(states := self.states(sensors))
        is_there = (progress > _ARRIVAL_PROGRESS * self.ending_progress) & (self.needs_ending == 0)
        rows = (terminated | is_there).nonzero()[:, 0]
        has_arrived = torch.zeros_like(terminated)
        has_arrived[rows] = self.ending_worth(states[rows], progress[rows]) > 0.5
        return has_arrived, self.step_worth(states)

    def fit(self, demos: DemoDataset, goals: Goals) -> None:
        """The label falls geometrically with a good take's steps left, and is 0 in a bad take."""
        recorded, steps = demos.demos, demos.steps[:: -(-len(demos.steps) // _MAX_STEPS)]
        values = flattened(self._sensors(demos, steps))
        spread = values.std(dim=0, correction=0)
        self.mean, self.scale = values.mean(dim=0), torch.where(spread > 1e-6, 1 / spread, 1)
        states, takes = self.states([values]), demos.episode_of_step[steps]
        lasts = recorded.first_steps + recorded.lengths - 1
        rate = _START_LOG_PROGRESS / np.median(recorded.lengths[goals.good])
        labels = np.exp(rate * (lasts[takes] - steps)) * (goals.marks[takes] == Mark.GOOD)
        is_known = goals.marks[takes] != Mark.NONE
        self._train(states[is_known], self.mean.new_tensor(labels[is_known]))

        with torch.no_grad():
            owners = torch.from_numpy(takes).to(states.device)
            self._fit_landmarks(states, owners)
            good = goals.good[:: -(-len(goals.good) // _ENDINGS)]
            last_states = self.states(self._sensors(demos, lasts[good]))
            self._fit_endings(last_states)
            self._fit_goal(states, last_states)
        endings = [recorded.endings[index] for index in goals.good]
        self.needs_ending.fill_(2 * endings.count(Ending.TERMINATED) > len(endings))
        self.requires_grad_(False)

    def _sensors(self, demos: DemoDataset, steps: Any) -> list[Tensor]:
        return [torch.from_numpy(rows).to(self.mean.device) for rows in demos.sensors(steps)]

    def _train(self, states: Tensor, labels: Tensor) -> None:
        optimizer, device = Optimizer({"network": self.network}, _WEIGHT_DECAY), states.device
        for _ in offline_updates(_UPDATES, "Learning the progress reward"):
            first, second = torch.randint(len(states), (2, _BATCH_SIZE), device=device)
            # Half of the rows take some values from another step, and count as the less advanced
            # of the two. So no single value, such as a height, can earn the whole reward.
            shares = (torch.rand(_BATCH_SIZE, 1, device=device) - 0.5).clamp_min(0)
            is_swapped = torch.rand(_BATCH_SIZE, states.shape[1], device=device) < shares
            batch = torch.where(is_swapped, states[second], states[first])
            lower = torch.minimum(labels[first], labels[second])
            targets = torch.where(is_swapped.any(dim=1), lower, labels[first])
            logits = self.network(batch + _NOISE * torch.randn_like(batch))[:, 0]
            loss = nn.functional.binary_cross_entropy_with_logits(logits, targets)
            optimizer.minimize(loss, _LEARNING_RATE)

    def _fit_landmarks(self, states: Tensor, owners: Tensor) -> None:
        rows = torch.linspace(0, len(states) - 1, _LANDMARKS).long()
        sample = torch.randint(len(states), (4 * _LANDMARKS,))
        self.landmarks, distances = states[rows], torch.cdist(states[sample], states[rows])
        if len(owners.unique()) > 1:
            distances[owners[sample, None] == owners[rows]] = torch.inf
        usual = distances.amin(dim=1).nan_to_num(posinf=0).quantile(0.99)
        # With few takes that are much alike, an agent still needs room to differ from them.
        self.far = torch.maximum(_FAR * usual, states.std(dim=0, correction=0).norm()).clamp_min(1)

    def _fit_endings(self, endings: Tensor) -> None:
        self.endings = endings[torch.arange(_ENDINGS) % len(endings)]
        gap = _ALIKE * _gaps(self.landmarks, endings).amin(dim=1).median()
        if len(endings) > 1:  # Good endings that differ much make the test as lenient.
            nearest = _gaps(endings, endings).fill_diagonal_(torch.inf).amin(dim=1)
            gap = torch.maximum(gap, nearest.median())
        self.ending_gap = gap.clamp_min(1e-3)
        self.ending_progress = self.progress(endings).median().clamp_min(1e-3)

    def _fit_goal(self, states: Tensor, endings: Tensor) -> None:
        """A value counts as far as it varies less among the good endings than among all steps."""
        self.goal = endings.median(dim=0).values
        offsets = (endings - self.goal).abs()
        spread = (states - self.goal).abs().mean(dim=0)
        agreement = (1 - offsets.mean(dim=0) / (_AGREED * spread).clamp_min(1e-6)).clamp_min(0)
        agreement = agreement * (spread > 1e-3)
        weights = agreement / agreement.sum().clamp_min(1e-6) / spread.clamp_min(1e-3)
        self.goal_weights = weights / (2 * (offsets @ weights).median().clamp_min(_MIN_GOAL_GAP))
        # One or two endings agree by chance.
        self.goal_share = _GOAL_SHARE * agreement.max() * (len(endings) >= _MIN_AGREEING)


def _gaps(points: Tensor, others: Tensor) -> Tensor:
    """As `gaps_between`."""
    return (torch.cdist(points, others, p=0.5) ** 0.5) / points.shape[1]
