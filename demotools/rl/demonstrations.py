"""Demonstrations as training data. BC and GAIL share one of these per path."""

import logging
import math
import zlib
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from demotools.data.assessment.goals import Goals, find_goals
from demotools.data.corrections import taught_actions
from demotools.data.demonstrations import Demonstrations
from demotools.episode import ActedBy, Ending, Mark, SensorColumn, blocks
from demotools.errors import DemotoolsError, Stopped
from demotools.interrupts import stop_event
from demotools.policy.cameras import FrozenCameras, encode_frames
from demotools.policy.categorical import NO_LABEL
from demotools.progress import progress_bar
from demotools.rl.batch import Batch, Transitions, to_batch
from demotools.spec import ActionBuffers, Array, SensorKind

logger = logging.getLogger(__name__)

_VALUES_AT_ONCE = 2**22
_MAX_DECODED_BYTES = 2**29  # Beyond this, frames stay PNG and each batch decodes its own.
_MIXED_SKILL = 0.05  # The returns' standard deviation, as a share of their size.
# What a bad take counts for in cloning, if a person marked it, and if that was inferred.
_MARKED_BAD_WEIGHT, _INFERRED_BAD_WEIGHT = 0.01, 0.1
_CORRECTION_WEIGHTS = (1.5, 10.0)  # The least and the most, beside the best demonstrated episode.


def return_weights(returns: Array, strength: float) -> Array:
    """Per episode, exp(strength * its rank from 0 to 1).

    Ranks make it blind to the rewards' scale and to outliers. Equal returns get equal weights.
    """
    returns = np.nan_to_num(returns.astype(np.float32), nan=-np.inf)
    ordered = np.sort(returns)
    ranks = sum(np.searchsorted(ordered, returns, side) for side in ("left", "right"))
    return np.exp(strength * ranks / (2 * len(returns)))


def _features(encoder: torch.nn.Module, frames: SensorColumn) -> Array:
    parts = []
    with progress_bar("Encoding the frames", len(frames), "frame") as bar:
        for block in blocks(frames):
            if stop_event().is_set():
                raise Stopped
            parts.append(encode_frames(encoder, block))
            bar.update(len(block))
    return np.concatenate(parts)


class DemoDataset:
    """Leaves out or clips what training cannot use, and says how much.

    `steps` are those with an action to imitate, which leaves out most steps that an agent played.
    A discrete action that its branch lacks or its mask forbids becomes `NO_LABEL`.
    """

    def __init__(self, demos: Demonstrations, label: str, device: torch.device) -> None:
        self.demos, self.label, self.device = demos, label, device
        self._rows, self.episode_of_step = demos.observation_rows, demos.episode_of_step
        self._rewards = demos.total_rewards
        self._encoded: dict[int, DemoDataset] = {}  # By the checksum of the encoders' weights.
        self.frozen_cameras = 0  # So many of its last sensors are features of a camera.
        self.observed_values = demos.spec.vector_size  # With one for each color of such a camera.
        self._terminated = demos.steps_ending(Ending.TERMINATED)
        self._truncated = demos.steps_ending(Ending.TRUNCATED)

        is_finite = np.isfinite(demos.actions.continuous).all(axis=1)
        for column in demos.observations:
            if column.dtype != np.uint8 and len(column):
                axes = tuple(range(1, len(column.shape)))
                row_is_finite = np.hstack([np.isfinite(each).all(axes) for each in blocks(column)])
                is_finite &= row_is_finite[self._rows] & row_is_finite[self._rows + 1]
        self._finite_steps, (taught, is_taught) = np.flatnonzero(is_finite), taught_actions(demos)
        self._label_steps(
            taught, is_finite & is_taught & np.isfinite(taught.continuous).all(axis=1)
        )
        if not len(self.steps):
            cause = "only steps with NaN or infinite values" if demos.steps else "no steps"
            cause = "only steps that an agent played" if is_finite.any() else cause
            raise DemotoolsError(f"{label} has {cause}. Record at least one whole step.")

        is_allowed = demos.spec.action_spec.allowed(demos.actions.discrete, demos.action_masks)
        for affected, what in [
            (~is_finite, "have NaN or infinite values, and are left out"),
            (
                (np.abs(demos.actions.continuous) > 1).any(axis=1),
                "have continuous actions outside [-1, 1], which are clipped",
            ),
            (
                ~is_allowed.all(axis=1),
                "have a discrete action that is out of range or masked, which is not learned",
            ),
        ]:
            if affected.any():
                logger.warning(f"{label}: {affected.sum():,} of {demos.steps:,} steps {what}.")

    def _label_steps(self, actions: ActionBuffers, is_used: Array) -> None:
        spec, self.steps = self.demos.spec.action_spec, np.flatnonzero(is_used)
        is_allowed = spec.allowed(actions.discrete, self.demos.action_masks)
        self.discrete = np.where(is_allowed, actions.discrete, NO_LABEL).astype(np.int64)
        self.discrete[:, np.array(spec.discrete_branches) == 1] = 0  # No choice to get wrong.
        self.continuous = actions.continuous.clip(-1, 1)

    def as_stored(self, is_used: Array | bool = True) -> "DemoDataset":
        """With the stored action at each of the flagged steps, whoever chose it."""
        view, is_finite = copy(self), np.zeros(self.demos.steps, bool)
        is_finite[self._finite_steps] = True
        view._label_steps(self.demos.actions, is_finite & is_used)
        view._encoded = {}
        vars(view).pop("segment_ends", None)
        return view

    def as_played(self) -> "DemoDataset | None":
        """The steps that are true transitions, if there are any: a label's action had no effect."""
        played = self.as_stored(self.demos.acted_by != ActedBy.LABEL)
        return played if len(played.steps) else None

    def encoded(self, cameras: FrozenCameras) -> "DemoDataset":
        """The same steps, with each frozen camera's features in place of its frames. Cached."""
        if not cameras:
            return self
        key = zlib.crc32(b"".join(each.cpu().numpy().tobytes() for each in cameras.parameters()))
        if key not in self._encoded:
            columns = self.demos.observations
            features = [_features(encoder, columns[index]) for index, encoder in cameras.items()]
            observations = (*(columns[index] for index in cameras.others), *features)
            _ = self.goals  # The same takes are good, whichever way their frames are encoded.
            encoded = self._encoded[key] = copy(self)
            encoded.demos = replace(
                self.demos, spec=cameras.encoded_spec, observations=observations
            )
            encoded._encoded, encoded.episode_checksums = {}, self.episode_checksums
            encoded.frozen_cameras = len(cameras)
            encoded.observed_values += sum(each.colors for each in cameras.settings)
            vars(encoded).pop("_observations", None)
        return self._encoded[key]

    @cached_property
    def _observations(self) -> list[SensorColumn]:
        columns = self.demos.observations
        compressed = [column for column in columns if not isinstance(column, np.ndarray)]
        if (
            sum(math.prod(each.shape) * each.dtype.itemsize for each in compressed)
            > _MAX_DECODED_BYTES
        ):
            return list(columns)
        return [np.asarray(column) for column in columns]

    @cached_property
    def episode_checksums(self) -> Array:
        return self.demos.checksums

    def checksums_at(self, steps: Array) -> Array:
        """That of each step's episode."""
        return self.episode_checksums[self.episode_of_step[steps]]

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.episode_checksums.tobytes())

    @cached_property
    def segment_ends(self) -> tuple[Array, Array]:
        """Per usable step, the first and last step of its unbroken part of an episode."""
        return self._ends_of(self.steps)

    @cached_property
    def history_firsts(self) -> Array:
        """Per step, where its history begins. That reaches back into what an agent played."""
        return self._ends_of(self._finite_steps)[0]

    def _ends_of(self, steps: Array) -> tuple[Array, Array]:
        breaks = np.flatnonzero(np.diff(self._rows[steps]) != 1) + 1
        starts, stops = np.append(0, breaks), np.append(breaks, len(steps))
        firsts, lasts = np.zeros((2, self.demos.steps), np.int64)
        firsts[steps] = np.repeat(steps[starts], stops - starts)
        lasts[steps] = np.repeat(steps[stops - 1], stops - starts)
        return firsts, lasts

    def sensors(self, steps: Array) -> list[Array]:
        return [np.asarray(column[self._rows[steps]]) for column in self._observations]

    def vectors(self, steps: Array) -> Array:
        """The vector sensors, joined."""
        rows, sensors = self._rows[steps], self.demos.spec.sensors_of(SensorKind.VECTOR)
        parts = (
            self.demos.observations[index][rows].reshape(len(rows), sensor.size)
            for index, sensor in sensors.items()
        )
        return np.hstack([np.empty((len(rows), 0), np.float32), *parts])

    @cached_property
    def goals(self) -> Goals:
        return find_goals(self.demos)

    def require_sure_goals(self) -> None:
        if doubt := self.goals.doubt:
            raise DemotoolsError(
                f"{self.label}: it is unclear which takes are good, since {doubt}. Look at them "
                "with `demotools inspect --html`, and mark them, as with `demotools edit FILE -o "
                "marked.demo --good 0,3,5-9 --bad rest`. Or use `--reward gail`, which needs no "
                "marks."
            )

    def episode_weights(self, return_weight: float, infers_marks: bool = False) -> Array:
        """How much each episode counts when a policy or GAIL imitates them."""
        demos, is_assisted = self.demos, self.demos.is_assisted
        # Part of a take, or a take that an agent shared, has no return to be ranked by.
        weights = np.full(len(demos), math.exp(return_weight / 2))
        is_ranked = demos.is_whole & ~is_assisted
        weights[is_ranked] = return_weights(demos.returns[is_ranked], return_weight)
        if infers_marks and not any(demos.marks) and self.goals.source == "endings":
            weights[self.goals.marks == Mark.BAD] *= _INFERRED_BAD_WEIGHT
        if is_assisted.any() and not is_assisted.all():
            weights[is_assisted] = self._correction_weight(weights, is_assisted)
        weights[np.array(demos.marks) == Mark.BAD] *= _MARKED_BAD_WEIGHT
        return weights

    def _correction_weight(self, weights: Array, is_assisted: Array) -> float:
        """Together, corrections count as much as all else, within limits on each step's weight."""
        counts = np.bincount(self.episode_of_step[self.steps], minlength=len(weights))
        balance = (weights * counts)[~is_assisted].sum() / max(counts[is_assisted].sum(), 1)
        return float(
            np.clip(balance, *(weights[~is_assisted].max() * np.array(_CORRECTION_WEIGHTS)))
        )

    @property
    def has_rewards(self) -> bool:
        return bool(np.nan_to_num(self._rewards).any())

    @property
    def comparable_returns(self) -> Array:
        """Those of whole takes, which the demonstrator played alone."""
        demos = self.demos
        return demos.returns[np.isfinite(demos.returns) & demos.is_whole & ~demos.is_assisted]

    @property
    def has_mixed_returns(self) -> bool:
        returns = self.comparable_returns
        return bool(len(returns) > 1 and returns.std() > _MIXED_SKILL * np.abs(returns).mean())

    @property
    def mean_return(self) -> float:
        """Of the episodes that ran to their end, if there are any."""
        is_whole = np.array([ending is not Ending.UNFINISHED for ending in self.demos.endings])
        return float(self.demos.returns[is_whole | ~is_whole.any()].mean())

    @property
    def steps_at_once(self) -> int:
        """How many steps fit in a batch of a few megabytes."""
        values = sum(sensor.size for sensor in self.demos.spec.observation_specs)
        return max(_VALUES_AT_ONCE // max(values, 512), 1)

    def batch(self, steps: Array, lengths: Array | None = None, with_next: bool = False) -> Batch:
        return to_batch(self.transitions(steps, with_next), self.device, lengths)

    def transitions(self, steps: Array, with_next: bool) -> Transitions:
        """Next observations have width 0 unless asked for, and so have LSTM states."""
        demos, rows = self.demos, self._rows[steps]
        masks, nothing = demos.action_masks[steps], np.empty((len(steps), 0), np.float32)
        zeros = np.zeros(len(steps), np.int64)
        return Transitions(
            observations=self.sensors(steps),
            next_observations=[
                np.asarray(column[rows + 1]) if with_next else nothing
                for column in self._observations
            ],
            action_masks=masks,
            next_action_masks=np.ones_like(masks),
            continuous=self.continuous[steps],
            discrete=self.discrete[steps],
            rewards=self._rewards[steps],
            group_reward=demos.group_rewards[steps],
            terminated=self._terminated[steps],
            truncated=self._truncated[steps],
            raw_continuous=nothing,
            log_prob=nothing,
            policy_version=zeros,
            episode_id=zeros,
            group_id=zeros,
            lstm_state=nothing[:, None],
        )

    def batches(self, steps: Array, size: int | None = None) -> Iterator[Batch]:
        size = size or self.steps_at_once
        return (self.batch(steps[first : first + size]) for first in range(0, len(steps), size))
