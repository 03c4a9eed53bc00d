"""The leaves of Gymnasium's spaces, and action spaces as hybrid actions."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from demotools.errors import DemotoolsError
from demotools.spec import ActionBuffers, ActionSpec, Array

logger = logging.getLogger(__name__)

Space = spaces.Space[Any]
Keys = tuple[str | int, ...]

_SUSPECT_BOUND, _ENDLESS_BOUND = 1e6, 1e30


def leaves(space: Space, keys: Keys = ()) -> Iterator[tuple[Keys, Space]]:
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from leaves(part, (*keys, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from leaves(part, (*keys, index))
    else:
        yield keys, space


def pick(value: Any, keys: Keys) -> Any:
    for key in keys:
        value = value[key]
    return value


def _assemble(space: Space, values: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assemble(part, values) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(part, values) for part in space.spaces)
    return next(values)


def choices_of(space: Space, role: str) -> tuple[Array, Array]:
    """The sizes and the first values of a discrete space's flattened parts."""
    if isinstance(space, spaces.Discrete):
        return np.array([space.n], np.int64), np.array([space.start], np.int64)
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().astype(np.int64), space.start.ravel().astype(np.int64)
    if isinstance(space, spaces.MultiBinary):
        count = int(np.prod(space.shape))
        return np.full(count, 2), np.zeros(count, np.int64)
    raise DemotoolsError(
        f"The {role} space {space} is not supported. Wrap the environment so that it uses Box, "
        "Discrete, MultiDiscrete or MultiBinary, or a Tuple or Dict of them."
    )


class _ContinuousPart:
    """Maps a Box's bounds onto [-1, 1]."""

    def __init__(self, keys: Keys, box: spaces.Box, first_column: int) -> None:
        largest = max(
            float(np.abs(each, dtype=float).max(initial=0)) for each in (box.low, box.high)
        )
        if not largest < _ENDLESS_BOUND:
            raise DemotoolsError(
                f"The action space {box} has an infinite bound, or as good as one, so it cannot be "
                "scaled to [-1, 1]. Give it finite bounds."
            )
        if largest >= _SUSPECT_BOUND:
            logger.warning(
                f"The action space {box} is scaled to [-1, 1]. If real actions are far smaller "
                "than its bounds, no policy can be precise enough, so narrow them."
            )
        self.keys, self.box = keys, box
        self.low, self.high = (np.ravel(bound).astype(np.float64) for bound in (box.low, box.high))
        self.columns = slice(first_column, first_column + len(self.low))
        self._middle, self._radius = self.low / 2 + self.high / 2, self.high / 2 - self.low / 2

    def encode(self, values: Array, actions: ActionBuffers) -> None:
        radius = np.where(self._radius > 0, self._radius, 1)
        actions.continuous[:, self.columns] = (values - self._middle) / radius

    def decode(self, actions: ActionBuffers) -> list[Any]:
        values = self._middle + self._radius * actions.continuous[:, self.columns]
        values = np.minimum(np.maximum(values, self.low), self.high)
        if not np.issubdtype(self.box.dtype, np.floating):
            values = values.round()
        return [row.reshape(self.box.shape) for row in values.astype(self.box.dtype)]


class _DiscretePart:
    def __init__(self, keys: Keys, space: Space, first_column: int) -> None:
        self.keys, self.space = keys, space
        self.sizes, self.firsts = choices_of(space, "action")
        self.columns = slice(first_column, first_column + len(self.sizes))

    def encode(self, values: Array, actions: ActionBuffers) -> None:
        if (values != values.round()).any():
            raise ValueError("a discrete action is not a whole number")
        actions.discrete[:, self.columns] = values - self.firsts

    def decode(self, actions: ActionBuffers) -> list[Any]:
        values = actions.discrete[:, self.columns] + self.firsts
        if isinstance(self.space, spaces.Discrete):
            return values[:, 0].tolist()
        return list(values.astype(self.space.dtype).reshape(-1, *(self.space.shape or ())))

    def flat_mask(self, mask: Any) -> Array:
        if mask is None:
            return np.ones(self.sizes.sum(), bool)
        flat = _flatten(mask)
        if isinstance(self.space, spaces.MultiBinary) and len(flat) == len(self.sizes):
            return np.stack(
                [flat != 1, flat != 0], axis=1
            ).ravel()  # 0 and 1 force a bit; 2 frees it.
        return flat != 0


def _flatten(mask: Any) -> Array:
    if isinstance(mask, np.ndarray) and mask.dtype != object:
        return mask.ravel()
    if isinstance(mask, tuple | list | np.ndarray):
        return np.concatenate([_flatten(part) for part in mask if part is not None])
    return np.array([mask], np.int64)


def mask_holder(observation: Any, info: Mapping[str, Any]) -> Mapping[str, Any]:
    """Whichever has the entry `action_mask`. If both have, the info's counts."""
    is_in_observation = isinstance(observation, Mapping) and "action_mask" in observation
    return observation if is_in_observation and info.get("action_mask") is None else info


def space_of(spec: ActionSpec) -> Space:
    """A Box, a MultiDiscrete, or a Tuple of both."""
    parts: list[Space] = [spaces.Box(-1, 1, (spec.continuous_size,))] * bool(spec.continuous_size)
    if spec.discrete_branches:
        parts.append(spaces.MultiDiscrete(list(spec.discrete_branches)))
    return parts[0] if len(parts) == 1 else spaces.Tuple(parts)


class ActionCodec:
    """Boxes fill the continuous part and other leaves the branches, in the space's order."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._parts: list[_ContinuousPart | _DiscretePart] = []
        continuous_size, branches, starts = 0, list[int](), list[int]()
        for keys, leaf in leaves(space):
            if isinstance(leaf, spaces.Box):
                self._parts.append(_ContinuousPart(keys, leaf, continuous_size))
                continuous_size = self._parts[-1].columns.stop
            else:
                self._parts.append(part := _DiscretePart(keys, leaf, len(branches)))
                branches += part.sizes.tolist()
                starts += part.firsts.tolist()
        self.spec = ActionSpec(continuous_size, tuple(branches), tuple(starts))

    @property
    def bounds(self) -> list[list[float]]:
        """[low, high] of each continuous action, in the environment's units."""
        boxes = [part for part in self._parts if isinstance(part, _ContinuousPart)]
        return [pair for box in boxes for pair in np.stack([box.low, box.high], 1).tolist()]

    @property
    def rests(self) -> list[float]:
        """Each continuous action at the environment's own 0: a throttle from 0 to 1 is shut."""
        return [
            float(np.clip(-(low + high) / (high - low), -1, 1)) if high > low else 0.0
            for low, high in self.bounds
        ]

    def encode(self, natives: Sequence[Any]) -> ActionBuffers:
        try:
            actions = self.encode_rows(
                lambda keys: [pick(each, keys) for each in natives], len(natives)
            )
            self.spec.validate(actions, len(natives))
        except (ValueError, TypeError, LookupError) as error:
            raise DemotoolsError(
                f"The action {natives[0] if len(natives) == 1 else natives!r} does not fit the "
                f"action space {self.space} ({error}). Correct the policy that gave it."
            ) from error
        return actions

    def encode_rows(self, rows_of: Callable[[Keys], Any], count: int) -> ActionBuffers:
        """From `count` values of each leaf, whether or not they lie within its bounds."""
        actions = self.spec.empty_action(count)
        for part in self._parts:
            width = part.columns.stop - part.columns.start
            part.encode(np.array(rows_of(part.keys), np.float64).reshape(count, width), actions)
        return actions

    def as_played(self, actions: ActionBuffers) -> ActionBuffers:
        """What `decode` makes of these: within the bounds, and whole for a Box of integers."""
        played = ActionBuffers(actions.continuous.clip(-1, 1), actions.discrete)
        for part in self._parts:
            if isinstance(part, _ContinuousPart) and part.box.dtype.kind != "f":
                part.encode(np.reshape(part.decode(actions), (len(actions), -1)), played)
        return played

    def decode(self, actions: ActionBuffers) -> list[Any]:
        columns = [part.decode(actions) for part in self._parts]
        if not self._parts[0].keys:
            return columns[0]
        return [_assemble(self.space, iter(row)) for row in zip(*columns, strict=True)]

    def masks(self, infos: Sequence[Mapping[str, Any]]) -> Array:
        """[N, sum of branches] from each `info["action_mask"]`, where nonzero means allowed."""
        masks = np.ones((len(infos), self.spec.mask_size), bool)
        for row, info in enumerate(infos):
            if (mask := info.get("action_mask")) is not None and self.spec.mask_size:
                masks[row] = self._flat_mask(mask)
        return masks

    def _flat_mask(self, mask: Any) -> Array:
        discrete = [part for part in self._parts if isinstance(part, _DiscretePart)]
        try:
            if self._is_nested_like_the_space(mask):
                flat = np.concatenate(
                    [part.flat_mask(_pick_mask(mask, part.keys)) for part in discrete]
                )
            else:
                flat = discrete[0].flat_mask(mask) if len(discrete) == 1 else _flatten(mask) != 0
            return flat.reshape(self.spec.mask_size)
        except (ValueError, TypeError, LookupError) as error:
            raise DemotoolsError(
                f'info["action_mask"] is {mask!r}, which does not fit {self.spec.describe()}. '
                f"Give {self.spec.mask_size} flags, nonzero where a choice is allowed."
            ) from error

    def _is_nested_like_the_space(self, mask: Any) -> bool:
        if isinstance(self.space, spaces.Tuple) and isinstance(mask, tuple | list):
            pairs = zip(self.space.spaces, mask, strict=False)
            return len(mask) == len(self.space.spaces) and all(
                part is None or not (isinstance(space, spaces.Box) or np.isscalar(part))
                for space, part in pairs
            )
        return isinstance(mask, Mapping)


def _pick_mask(mask: Any, keys: Keys) -> Any:
    for key in keys:
        if mask is not None:
            mask = mask.get(key) if isinstance(mask, Mapping) else mask[key]
    return mask
