"""Which lesson each environment parameter is in, and when it moves on."""

import logging
from collections import deque
from collections.abc import Iterable, Mapping
from statistics import fmean

import numpy as np

from demotools.config.parameters import CompletionCriteria, Lesson, Parameter
from demotools.envs.agent_env import Stat
from demotools.envs.parameters import Distribution
from demotools.training.training import Training

logger = logging.getLogger(__name__)

_SMOOTHING = 0.25  # The earlier measure's share.


class Curriculum:
    def __init__(
        self, parameters: Mapping[str, Parameter], seed: int, lessons: Mapping[str, int]
    ) -> None:
        self._courses = {name: parameter.curriculum for name, parameter in parameters.items()}
        self._seed = seed
        self.lessons = {
            name: min(lessons.get(name, 0), len(course) - 1)
            for name, course in self._courses.items()
        }
        every_lesson = [lesson for course in self._courses.values() for lesson in course]
        lengths = [c.min_lesson_length for each in every_lesson if (c := each.completion_criteria)]
        self._window = max([1, *lengths])
        self._returns: dict[str, deque[float]] = {}
        self._smoothed: dict[str, float] = {}
        self.distributions = {name: self._distribution(name) for name in self._courses}

    def _lesson(self, name: str) -> Lesson:
        return self._courses[name][self.lessons[name]]

    def _distribution(self, name: str) -> Distribution:
        sampler = self._lesson(name).value
        given = sampler.sampler_parameters
        numbers = np.ravel(list(given.model_dump(exclude={"seed"}).values())).tolist()
        derived = np.random.SeedSequence([self._seed, self.lessons[name], *name.encode()])
        seed = given.seed if given.seed >= 0 else int(derived.generate_state(1)[0] >> 1)
        return Distribution(sampler.sampler_type, tuple(numbers), seed)

    @property
    def open_criteria(self) -> dict[str, CompletionCriteria]:
        """Of the parameters that have a lesson to come."""
        return {
            name: criteria
            for name, course in self._courses.items()
            if self.lessons[name] < len(course) - 1
            and (criteria := self._lesson(name).completion_criteria)
        }

    @property
    def stats(self) -> list[Stat]:
        return [
            Stat(f"Environment/Lesson Number/{n}", at, "latest") for n, at in self.lessons.items()
        ]

    def observe(self, training: Training, returns: Iterable[float]) -> None:
        self._returns.setdefault(training.name, deque(maxlen=self._window)).extend(returns)

    def advance(self, trainings: Mapping[str, Training]) -> bool:
        """Move on where a lesson is complete. Returns whether that needs a reset."""
        passed = {
            name: criteria
            for name, criteria in self.open_criteria.items()
            if (training := _judged(criteria, trainings))
            and self._is_complete(name, criteria, training)
        }
        for name in passed:
            self.lessons[name] += 1
            self.distributions = self.distributions | {name: self._distribution(name)}
            logger.info(f"Parameter '{name}' is now in lesson '{self._lesson(name).name}'.")
        if passed:  # Earlier returns say nothing of the new task.
            self._returns, self._smoothed = {}, {}
        return any(criteria.require_reset for criteria in passed.values())

    def _is_complete(self, name: str, criteria: CompletionCriteria, training: Training) -> bool:
        returns = self._returns.get(training.name, ())
        if len(returns) < criteria.min_lesson_length:
            return False
        if criteria.measure == "progress":
            return training.steps > criteria.threshold * training.settings.max_steps
        if not returns:
            return False
        measure = fmean(returns)
        if (
            criteria.signal_smoothing
        ):  # From the first measure: from 0 would flatter a negative one.
            measure += _SMOOTHING * (self._smoothed.get(name, measure) - measure)
            self._smoothed[name] = measure
        return measure > criteria.threshold


def _judged(criteria: CompletionCriteria, trainings: Mapping[str, Training]) -> Training | None:
    """A lone behavior answers to any name."""
    named = [each for name, each in trainings.items() if criteria.behavior in (name, each.name)]
    return next(iter(named or (trainings.values() if len(trainings) == 1 else ())), None)
