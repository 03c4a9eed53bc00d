"""Many episodes in shared columns."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from demotools.episode import (
    Description,
    Ending,
    Episode,
    Mark,
    SensorColumn,
    acted_by_of,
    no_steps,
)
from demotools.errors import DemotoolsError
from demotools.files import StrPath, atomic_output, refuse_overwrite
from demotools.fitting import with_sensors
from demotools.format.episode_records import write_episodes
from demotools.format.specs import read_action_bounds
from demotools.format.wire import ranges
from demotools.spec import ActionBounds, ActionBuffers, Array, BehaviorSpec, Runtime


def fingerprint_of(lengths: Sequence[int] | Array, returns: Sequence[float] | Array) -> str:
    figures = np.array([lengths, returns], np.float32)
    return f"{zlib.crc32(np.nan_to_num(figures).tobytes()):08x}"


@dataclass(frozen=True, eq=False, repr=False)
class Demonstrations:
    """Episodes laid end to end. Observations have one more row per episode than the rest."""

    spec: BehaviorSpec
    behavior: str
    files: tuple[Path, ...]
    observations: tuple[SensorColumn, ...]
    actions: ActionBuffers
    rewards: NDArray[np.float32]
    group_rewards: NDArray[np.float32]
    action_masks: NDArray[np.bool_]
    lengths: NDArray[np.int64]  # Per episode.
    endings: tuple[Ending, ...]  # Per episode.
    action_bounds: ActionBounds | None = None  # None if the files do not say, or disagree.
    unity_runtime: Runtime | None = None  # The same.
    # Its source's environment, frame rate and names. docs/format.md lists the keys.
    provenance: dict[str, Any] = field(default_factory=dict)
    marks: tuple[Mark, ...] = ()  # Per episode. Left out, none is marked.
    acted_by: NDArray[np.uint8] = field(default_factory=no_steps)  # Per step, as an `Episode` has.

    def __post_init__(self) -> None:
        marks = tuple(map(Mark, self.marks)) or (Mark.NONE,) * len(self.lengths)
        if len(marks) != len(self.lengths):
            raise DemotoolsError(f"There are {len(marks)} marks for {len(self.lengths)} episodes.")
        object.__setattr__(self, "marks", marks)
        object.__setattr__(self, "acted_by", acted_by_of(self.acted_by, self.steps))

    @property
    def label(self) -> str:
        """What messages call it."""
        return str(self.files[0]) if self.files else f"the demonstrations of {self.behavior}"

    @property
    def description(self) -> Description:
        bounds = {"action_bounds": self.action_bounds} if self.action_bounds else {}
        return Description(self.spec, self.behavior, self.provenance | bounds)

    @property
    def steps(self) -> int:
        return len(self.rewards)

    @property
    def first_steps(self) -> NDArray[np.int64]:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def episode_of_step(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def observation_rows(self) -> NDArray[np.int64]:
        """Per step, the row of the observation that was acted on. The next row is its result."""
        return np.arange(self.steps) + self.episode_of_step

    @property
    def total_rewards(self) -> NDArray[np.float32]:
        """The agent's own reward plus its group's, which is what training maximizes."""
        return self.rewards + self.group_rewards

    @property
    def returns(self) -> NDArray[np.float64]:
        return np.add.reduceat(self.total_rewards, self.first_steps, dtype=np.float64)

    @property
    def is_whole(self) -> NDArray[np.bool_]:
        """Per episode, whether its return and its last step tell how the take went.

        An unfinished episode's do not, unless most are unfinished: some formats store no endings.
        """
        is_finished = np.array([ending is not Ending.UNFINISHED for ending in self.endings], bool)
        return is_finished | (2 * is_finished.sum() <= len(self))

    @property
    def is_assisted(self) -> NDArray[np.bool_]:
        """Per episode, whether an agent played in it, so that its outcome is not the teacher's."""
        return np.maximum.reduceat(self.acted_by, self.first_steps) > 0

    def steps_ending(self, ending: Ending) -> NDArray[np.bool_]:
        """Per step, whether it is the last of an episode with this ending."""
        flags = np.zeros(self.steps, bool)
        flags[np.cumsum(self.lengths) - 1] = [actual is ending for actual in self.endings]
        return flags

    @cached_property
    def episodes(self) -> list[Episode]:
        """Views of the columns, not copies."""
        episodes = []
        for index, first in enumerate(self.first_steps.tolist()):
            steps = slice(first, first + int(self.lengths[index]))
            rows = slice(steps.start + index, steps.stop + index + 1)
            episodes.append(
                Episode(
                    tuple(column[rows] for column in self.observations),
                    self.actions[steps],
                    self.rewards[steps],
                    self.action_masks[steps],
                    self.endings[index],
                    self.group_rewards[steps],
                    self.marks[index],
                    self.acted_by[steps],
                )
            )
        return episodes

    @property
    def checksums(self) -> NDArray[np.int64]:
        """Per episode. Copies of an episode have the same."""
        return np.array([episode.checksum() for episode in self.episodes], np.int64)

    @property
    def fingerprint(self) -> str:
        """Changes whenever an episode's number may come to mean another episode."""
        return fingerprint_of(self.lengths, self.returns)

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[Episode]:
        return iter(self.episodes)

    @overload
    def __getitem__(self, which: int) -> Episode: ...
    @overload
    def __getitem__(self, which: slice | Sequence[int] | Array) -> Self: ...
    def __getitem__(self, which: Any) -> Episode | Self:
        """One episode, or a copy with those of a slice, of indices or of flags."""
        if isinstance(which, int | np.integer):
            return self.episodes[which]
        picked = np.arange(len(self))[list(which) if isinstance(which, tuple) else which]
        firsts, lengths = self.first_steps[picked], self.lengths[picked]
        steps, rows = ranges(firsts, lengths), ranges(firsts + picked, lengths + 1)
        return replace(
            self,
            observations=tuple(column[rows] for column in self.observations),
            actions=self.actions[steps],
            rewards=self.rewards[steps],
            group_rewards=self.group_rewards[steps],
            action_masks=self.action_masks[steps],
            lengths=lengths,
            endings=tuple(self.endings[index] for index in picked),
            marks=tuple(self.marks[index] for index in picked),
            acted_by=self.acted_by[steps],
        )

    def filter(self, keeps: Callable[[Episode], object]) -> Self:
        return self[np.array([bool(keeps(episode)) for episode in self], bool)]

    def with_sensors(self, order: Sequence[int]) -> Self:
        """With these of its sensors, by index."""
        if list(order) == list(range(len(self.spec.observation_specs))):
            return self
        observations = tuple(self.observations[index] for index in order if self.observations)
        return replace(self, spec=with_sensors(self.spec, order), observations=observations)

    def save(self, path: StrPath, *, force: bool = False) -> None:
        """Write a .demo file. An existing one is replaced only with `force`."""
        path = Path(path)
        if not self.steps:
            raise DemotoolsError(f"{self!r} has no step, so {path.name} was not written.")
        refuse_overwrite(path, force)
        with atomic_output(path) as scratch, scratch.open("wb") as file:
            write_episodes(file, self.description, self.episodes, path)

    @staticmethod
    def from_arrays(
        observations: Any,
        actions: Any,
        rewards: Any = None,
        *,
        episode_ends: Any = None,
        terminated: Any = None,
        truncated: Any = None,
        next_observations: Any = None,
        action_masks: Any = None,
        behavior: str = "Behavior",
        env: Any = None,
        action_bounds: Any = None,
    ) -> "Demonstrations":
        """From a row per step, read as `convert` reads a file.

        Args:
            observations: An array, or a dict of them by sensor name. Each episode's final
                observation may follow its steps.
            actions: Floats are continuous, and integers are choices, unless `env` says otherwise.
            rewards: One per step.
            episode_ends: The row after each episode.
            terminated: Per step, whether the task ended there.
            truncated: Per step, whether a time limit ended the episode there.
            next_observations: Per step, the observation that followed, in the form of the others.
            action_masks: Per step, nonzero for each choice that was allowed.
            behavior: The agent's name.
            env: The environment, which gives the sensors' order and the actions' units.
            action_bounds: In place of `env`, (low, high) for all continuous actions, or for each.
        """
        # Here, so that loading a file does not wait for the environments' modules.
        from demotools.data.importing.in_memory import dataset_of_arrays

        arrays = {
            "obs": observations,
            "next_obs": next_observations,
            "actions": actions,
            "rewards": rewards,
            "action_masks": action_masks,
            "episode_ends": episode_ends,
            "terminated": terminated,
            "truncated": truncated,
        }
        dataset = dataset_of_arrays(arrays, env, action_bounds)
        about, episodes = dataset.description, list(dataset.episodes)

        def joined(part: Callable[[Episode], Any]) -> Array:
            return np.concatenate([np.asarray(part(episode)) for episode in episodes])

        sensors = zip(*(episode.observations for episode in episodes), strict=True)
        return Demonstrations(
            about.spec,
            behavior,
            (),
            tuple(np.concatenate(list(map(np.asarray, columns))) for columns in sensors),
            ActionBuffers(
                joined(lambda e: e.actions.continuous), joined(lambda e: e.actions.discrete)
            ),
            joined(lambda episode: episode.rewards),
            joined(lambda episode: episode.group_rewards),
            joined(lambda episode: episode.action_masks),
            np.array([len(episode) for episode in episodes], np.int64),
            tuple(episode.ending for episode in episodes),
            read_action_bounds(about.provenance, about.spec.action_spec),
            provenance=about.provenance,
        )

    def __repr__(self) -> str:
        return (
            f"<Demonstrations {self.behavior!r}: {len(self.lengths)} episodes, {self.steps} steps>"
        )
