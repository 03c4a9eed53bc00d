"""Plays a clone in a model of the game that is learned from the recordings.

Matching recorded actions says little of play, where a clone's own actions decide what it sees next.
The model is rough, so two controls play in it too: the recorded actions, and random ones.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from demotools.data.demonstrations import Demonstrations
from demotools.envs.agent_env import DecisionSteps
from demotools.episode import ActedBy
from demotools.policy.runtime import seeded_torch
from demotools.rl.optimizer import Optimizer
from demotools.rollout.actors import Actor
from demotools.spec import ActionBuffers, Array

MAX_UPDATES = 800
_UNITS, _BATCH_SIZE, _LEARNING_RATE, _WARM_UP = 96, 192, 1e-2, 30
_TAKES, _MAX_LENGTH, _LANDMARKS, _MAX_STEPS, _MAX_VALUES = 24, 400, 4000, 50_000, 1024

# From the step's number, the states, and the nearest recorded steps.
Player = Callable[[int, Tensor, Array], ActionBuffers]


def simulated_errors(
    demos: Demonstrations, actor: Actor, steps: Array, updates: int = MAX_UPDATES
) -> dict[str, float] | None:
    """For "clone", "replay" and "random": how far each stays from the takes that have `steps`.

    "action_effect" is the share of the model's error that knowing the action removes.
    None for recordings that cannot be modelled, such as those with images.
    """
    spec = demos.spec
    is_plain = 0 < spec.vector_size == sum(each.size for each in spec.observation_specs)
    if not is_plain or spec.vector_size > _MAX_VALUES or (demos.acted_by == ActedBy.LABEL).any():
        return None
    with seeded_torch(0):
        game = _Game(demos, steps, min(updates, MAX_UPDATES))
    firsts, lengths = demos.first_steps[game.takes], demos.lengths[game.takes]
    agents, rng = np.arange(len(firsts)), np.random.default_rng(0)

    def clone(_: int, states: Tensor, nearest: Array) -> ActionBuffers:
        rewards, masks = np.zeros(len(agents), np.float32), demos.action_masks[nearest]
        return actor.act(DecisionSteps(agents, game.sensors_of(states), rewards, masks))

    players: dict[str, Player] = {
        "clone": clone,
        "replay": lambda step, *_: demos.actions[firsts + np.minimum(step, lengths - 1)],
        "random": lambda *_: demos.actions[rng.integers(demos.steps, size=len(agents))],
    }
    errors = {name: game.error_of(player) for name, player in players.items()}
    errors["action_effect"] = game.action_effect
    actor.states.reset(agents)
    return errors if np.isfinite(list(errors.values())).all() else None


class _Game:
    """A linear map and a small network predict each step's change of the standardized state."""

    def __init__(self, demos: Demonstrations, steps: Array, updates: int) -> None:
        self._demos, rng = demos, np.random.default_rng(0)
        fitted = np.arange(demos.steps)[:: -(-demos.steps // _MAX_STEPS)]
        raw = self._raw(fitted)
        self._mean, spread = raw.mean(dim=0), raw.std(dim=0, correction=0)
        self._changes_at_all = spread > 1e-6
        self._spread = torch.where(self._changes_at_all, spread, 1)
        actions = self._action_values(demos.actions[fitted])
        self._action_mean = actions.mean(dim=0)
        self._action_spread = actions.std(dim=0, correction=0).clamp_min(0.05)
        states = self._states(fitted)
        self._limits = states.amin(dim=0) - 1, states.amax(dim=0) + 1
        self._fit(states, demos.actions[fitted], self._states(fitted, after=True) - states, updates)

        good = np.unique(demos.episode_of_step[steps])
        self.takes = good[np.linspace(0, len(good) - 1, _TAKES).round().astype(int)]
        self._length = int(min(1.5 * np.median(demos.lengths[good]), _MAX_LENGTH))
        self._landmark_steps = rng.permutation(steps)[:_LANDMARKS]
        self._landmarks = self._states(self._landmark_steps)
        lasts = demos.first_steps + np.minimum(demos.lengths, _MAX_LENGTH) - 1
        self._ends = self._states(rng.permutation(lasts[good])[:_LANDMARKS], after=True)

    def _raw(self, steps: Array, after: bool = False) -> Tensor:
        rows = self._demos.observation_rows[steps] + after
        parts = [np.asarray(each[rows]).reshape(len(rows), -1) for each in self._demos.observations]
        return torch.from_numpy(np.nan_to_num(np.hstack(parts), posinf=0, neginf=0)).float()

    def _states(self, steps: Array, after: bool = False) -> Tensor:
        return (self._raw(steps, after) - self._mean) / self._spread

    def sensors_of(self, states: Tensor) -> list[Array]:
        sensors = self._demos.spec.observation_specs
        parts = (states * self._spread + self._mean).split([each.size for each in sensors], dim=1)
        pairs = zip(parts, sensors, strict=True)
        return [part.numpy().reshape(len(part), *sensor.shape).copy() for part, sensor in pairs]

    def _action_values(self, actions: ActionBuffers) -> Tensor:
        sizes = self._demos.spec.action_spec.discrete_branches
        one_hots = [
            column[:, None] == np.arange(min(size, _MAX_VALUES))
            for column, size in zip(actions.discrete.T, sizes, strict=True)
        ]
        values = [np.nan_to_num(actions.continuous).clip(-1, 1), *one_hots]
        return torch.from_numpy(np.hstack(values, dtype=np.float32))

    def _inputs(self, states: Tensor, actions: ActionBuffers) -> Tensor:
        values = (self._action_values(actions) - self._action_mean) / self._action_spread
        return torch.cat([states, values, torch.ones(len(states), 1)], dim=1)

    def _fit(self, states: Tensor, actions: ActionBuffers, changes: Tensor, updates: int) -> None:
        self._unit = changes.std(dim=0, correction=0).clamp_min(1e-4)
        inputs, targets = self._inputs(states, actions), changes / self._unit
        exact, size = inputs.double(), inputs.shape[1]
        ridge = 1e-4 * len(inputs) * torch.eye(size)
        self._linear = torch.linalg.solve(
            exact.T @ exact + ridge, exact.T @ targets.double()
        ).float()
        targets, wanted = targets - inputs @ self._linear, targets
        self._network = nn.Sequential(
            *(nn.Linear(size, _UNITS), nn.SiLU(), nn.Linear(_UNITS, _UNITS), nn.SiLU()),
            nn.Linear(_UNITS, targets.shape[1]),
        )
        optimizer = Optimizer({"network": self._network}, weight_decay=0.01)
        for update in range(updates):
            rows = torch.randint(len(inputs), (_BATCH_SIZE,))
            loss = nn.functional.smooth_l1_loss(
                self._network(inputs[rows]), targets[rows], beta=0.1
            )
            share = min(1 - update / updates, (update + 1) / _WARM_UP)
            optimizer.minimize(loss, _LEARNING_RATE * share)
        rows = torch.randperm(len(inputs))[:_LANDMARKS]
        known, values = inputs[rows], states.shape[1]
        guessed = torch.cat([known[:, :values], known[:, values:].roll(1, 0)], dim=1)
        with torch.no_grad():
            errors = [
                (self._predicted(each) - wanted[rows]).abs().mean() for each in (known, guessed)
            ]
        self.action_effect = float(1 - errors[0] / errors[1].clamp_min(1e-9))

    def _predicted(self, inputs: Tensor) -> Tensor:
        return self._network(inputs) + inputs @ self._linear

    @torch.no_grad()
    def error_of(self, player: Player) -> float:
        """The share of the way to a take's end that is left, plus the distance from the takes."""
        states, strays, gaps = self._states(self._demos.first_steps[self.takes]), [], []
        for step in range(max(self._length, 1)):
            distances, nearest = torch.cdist(states, self._landmarks).min(dim=1)
            strays.append(distances)
            gaps.append(torch.cdist(states, self._ends).amin(dim=1))
            actions = player(step, states, self._landmark_steps[nearest.numpy()])
            change = self._predicted(self._inputs(states, actions)) * self._unit
            states = (states + change * self._changes_at_all).clamp(*self._limits)
        min_gaps, arrivals = torch.stack(gaps).min(dim=0)
        is_on_way = torch.arange(len(strays))[:, None] < arrivals.clamp_min(5)
        stray = (torch.stack(strays) * is_on_way).sum(dim=0) / is_on_way.sum(dim=0)
        root = self._changes_at_all.sum().clamp_min(1).sqrt()
        return float(min_gaps.mean() / gaps[0].median().clamp_min(1e-3) + stray.median() / root)
