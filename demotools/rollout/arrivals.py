"""Scores without a reward: how often and how soon an agent ends as the good takes do."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from demotools.episode import ActedBy, Ending
from demotools.policy.cameras import FrozenCameras
from demotools.rl.batch import Transitions
from demotools.rl.interfaces import ArrivalJudge, GoalSignal
from demotools.spec import Array

# Parts of an episode's score. Arriving counts most, then how soon, or else how near it came.
_SPEED_WEIGHT, _NEARNESS_WEIGHT = 0.5, 0.5
_STEPS_AT_ONCE = 256


class Outcome(NamedTuple):
    """Of one episode, or of its steps so far."""

    steps: int = 0
    arrival: int | None = None  # The number of steps that it took to arrive.
    peak: float = 0.0  # Its highest progress.
    total_progress: float = 0.0


class ArrivalLog:
    """Follows episodes through their steps, which come in order, with encoded sensors."""

    def __init__(self, signal: ArrivalJudge) -> None:
        self._signal, self._device = signal, next(signal.buffers()).device
        self._open: dict[Hashable, Outcome] = {}
        self.finished: list[Outcome] = []

    def add(
        self, episodes: Sequence[Hashable], sensors: list[Array], terminated: Array, ended: Array
    ) -> None:
        flags, *seen = (torch.from_numpy(each).to(self._device) for each in (terminated, *sensors))
        arrived, progress = (each.tolist() for each in self._signal.arrivals(seen, flags))
        for row, episode in enumerate(episodes):
            steps, arrival, peak, total = self._open.pop(episode, Outcome())
            # To arrive and then to fail is to fail.
            if terminated[row] and not arrived[row]:
                arrival = None
            elif arrived[row]:
                arrival = arrival or steps + 1
            outcome = Outcome(steps + 1, arrival, max(peak, progress[row]), total + progress[row])
            if ended[row]:
                self.finished.append(outcome)
            else:
                self._open[episode] = outcome

    def add_transitions(self, steps: Transitions) -> None:
        ended = steps.terminated | steps.truncated
        self.add(steps.episode_id.tolist(), steps.observations, steps.terminated, ended)


def recorded_outcomes(signal: GoalSignal) -> list[Outcome]:
    """Those of all the demonstrator's takes, good and bad."""
    demos, log = signal.demos, ArrivalLog(signal.judge)
    is_last = np.diff(demos.episode_of_step[demos.steps], append=-1) != 0
    terminated = demos.demos.steps_ending(Ending.TERMINATED)
    for first in range(0, len(demos.steps), _STEPS_AT_ONCE):
        steps = demos.steps[(rows := slice(first, first + _STEPS_AT_ONCE))]
        episodes = demos.episode_of_step[steps].tolist()
        log.add(episodes, demos.sensors(steps), terminated[steps], is_last[rows])
    return log.finished


class PlayedArrivals:
    """Takes the place of a recorder, to follow the episodes of an evaluation."""

    def __init__(self, signal: ArrivalJudge, cameras: FrozenCameras) -> None:
        self.log, self._cameras = ArrivalLog(signal), cameras
        self._seen: dict[Hashable, list[Sequence[Array]]] = {}
        self._episodes: dict[Hashable, object] = {}

    def begin(self, agent: Hashable, observations: Sequence[Array], mask: Array | None) -> None:
        self._seen[agent], self._episodes[agent] = [_copies(observations)], object()

    def add(
        self,
        agent: Hashable,
        continuous: Array,
        discrete: Array,
        reward: float,
        observations: Sequence[Array],
        mask: Array | None,
        group_reward: float = 0.0,
        acted_by: ActedBy = ActedBy.DEMONSTRATOR,
    ) -> None:
        if len(self._seen[agent]) > _STEPS_AT_ONCE:
            self._judge(agent, None)
        self._seen[agent].append(_copies(observations))

    def end(self, agent: Hashable, ending: Ending) -> None:
        if len(self._seen[agent]) > 1:
            self._judge(agent, ending)
        self.discard(agent)

    def discard(self, agent: Hashable) -> None:
        del self._seen[agent], self._episodes[agent]

    def _judge(self, agent: Hashable, ending: Ending | None) -> None:
        """The observations that have been acted on, which are all but the newest."""
        *acted, newest = self._seen[agent]
        self._seen[agent] = [newest]
        sensors = self._cameras.encode([np.stack(each) for each in zip(*acted, strict=True)])
        ended = (np.arange(len(acted)) == len(acted) - 1) & (ending is not None)
        terminated = ended & (ending is Ending.TERMINATED)
        self.log.add([self._episodes[agent]] * len(acted), sensors, terminated, ended)


def _copies(observations: Sequence[Array]) -> list[Array]:
    return [each.copy() for each in observations]


def summary_of(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    arrivals = [each.arrival for each in outcomes if each.arrival]
    return {
        "episodes": len(outcomes),
        "arrival_rate": len(arrivals) / len(outcomes),
        "arrival_steps": float(np.median(arrivals)) if arrivals else None,
    }


def score_of(outcome: Outcome, usual_steps: float) -> float:
    """Higher is better. `usual_steps` is the length of a good take."""
    if not outcome.arrival:
        return _NEARNESS_WEIGHT * outcome.peak
    # The peak would count against speed: a fast agent's last step begins further from the goal.
    return 1 + _NEARNESS_WEIGHT + _SPEED_WEIGHT * usual_steps / (usual_steps + outcome.arrival)
